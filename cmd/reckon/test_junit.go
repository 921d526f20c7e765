package main

import (
	"encoding/xml"
	"io"
	"strings"

	"github.com/reckon-dev/reckon/internal/output"
)

const formatJUnit output.Format = "junit"

// junitSuite has no times, so that the same files always give the same report.
type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr,omitempty"`
	Line    int           `xml:"line,attr,omitempty"`
	Failure *junitOutcome `xml:"failure"`
	Skipped *junitOutcome `xml:"skipped"`
}

type junitOutcome struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (s *junitSuite) add(c junitCase) {
	s.Cases = append(s.Cases, c)
	s.Tests++
	if c.Failure != nil {
		s.Failures++
	}
	if c.Skipped != nil {
		s.Skipped++
	}
}

// writeJUnit gives a test case for each scenario, and one for the search.
func writeJUnit(w io.Writer, report testReport, paths []string) error {
	suite := junitSuite{Name: "reckon test"}
	for _, scenario := range report.Scenarios {
		c := junitCase{Name: scenario.Name, Class: scenario.Workflow, File: scenario.File, Line: scenario.Line}
		if scenario.Failure != nil {
			var text strings.Builder
			printScenarioFailure(&text, scenario, paths)
			c.Failure = &junitOutcome{summarizeMismatches(scenario.Failure), text.String()}
		}
		suite.add(c)
	}
	search := junitCase{Name: "search for races", Class: strings.Join(report.Workflows, ",")}
	if report.failedScenario() != nil {
		search.Skipped = &junitOutcome{Message: "a scenario has failed"}
	}
	if failure := report.Failure; failure != nil {
		var text strings.Builder
		printSeedFailure(&text, failure, paths)
		search.Failure = &junitOutcome{failure.Guarantee + ": " + failure.Message, text.String()}
	}
	suite.add(search)

	data, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, xml.Header+string(data)+"\n")
	return err
}
