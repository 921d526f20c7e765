package main

import (
	"errors"
	"io"
	"net/http"
	"os"
	"regexp"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/reckon-dev/reckon/deploy/local/devcluster/clustertest"
)

func init() { scriptCommands["page"] = scriptPage }

var pageAddress = regexp.MustCompile(`The page is at (http://127\.0\.0\.1:\d+/[A-Z2-7]{26}/)`)

// page FILE PATH PATTERN waits until FILE has the address of a web page, and the answer at PATH there matches.
func scriptPage(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 3 {
		ts.Fatalf("usage: page FILE PATH PATTERN")
	}
	clustertest.Eventually(scriptTest(ts), "the page", func() error {
		printed, _ := os.ReadFile(ts.MkAbs(args[0]))
		address := pageAddress.FindSubmatch(printed)
		if address == nil {
			return errors.New("no address has been printed")
		}
		request, err := http.NewRequestWithContext(scriptTest(ts).Context(), http.MethodGet, string(address[1])+args[1], nil)
		ts.Check(err)
		response, err := http.DefaultClient.Do(request)
		ts.Check(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err == nil && !regexp.MustCompile(args[2]).Match(body) {
			return errors.New(string(body))
		}
		return err
	})
}
