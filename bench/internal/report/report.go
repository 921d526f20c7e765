package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/reckon-dev/reckon/bench/internal/stats"
)

// Section is the outcome of one measure.
type Section struct {
	Measure string `json:"measure"`
	Title   string `json:"title"`
	Table
	Checks []Check `json:"checks"`
	// Notes say how the figures were come by.
	Notes []string `json:"notes,omitempty"`
}

// Table has a list of samples in each cell. Rows and columns come in the order of their first use.
type Table struct {
	Columns []string `json:"columns"`
	Rows    []Row    `json:"rows"`
}

// Row is one quantity. Its name gives the unit.
type Row struct {
	Name    string               `json:"name"`
	Samples map[string][]float64 `json:"samples"`
}

// Add appends a sample to a cell.
func (t *Table) Add(row, column string, sample float64) {
	if !slices.Contains(t.Columns, column) {
		t.Columns = append(t.Columns, column)
	}
	if t.row(row) == nil {
		t.Rows = append(t.Rows, Row{Name: row, Samples: map[string][]float64{}})
	}
	t.row(row)[column] = append(t.Samples(row, column), sample)
}

// Samples returns a cell.
func (t *Table) Samples(row, column string) []float64 { return t.row(row)[column] }

func (t *Table) row(name string) map[string][]float64 {
	for _, row := range t.Rows {
		if row.Name == name {
			return row.Samples
		}
	}
	return nil
}

// Relation is how a value should stand to its bound.
type Relation string

// The relations.
const (
	AtLeast Relation = "at least"
	AtMost  Relation = "at most"
	Under   Relation = "under"
	// Unbounded is for a value that is only reported.
	Unbounded Relation = ""
)

// Verdict says whether a target was met.
type Verdict string

// The verdicts.
const (
	Met        Verdict = "met"
	Missed     Verdict = "MISSED"
	Unmeasured Verdict = "not measured"
	NoTarget   Verdict = "no target"
)

// Check is a value held against its target.
type Check struct {
	Name string `json:"name"`
	// Value is nil if it could not be measured.
	Value    *float64 `json:"value"`
	Relation Relation `json:"relation"`
	Bound    float64  `json:"bound"`
	Verdict  Verdict  `json:"verdict"`
	Remark   string   `json:"remark,omitempty"`
}

// Judge adds a check. A value that is not a finite number neither meets nor misses its target.
func (s *Section) Judge(name string, value float64, relation Relation, bound float64, remark string) {
	check := Check{Name: name, Value: &value, Relation: relation, Bound: bound, Verdict: Missed, Remark: remark}
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		check.Value, check.Verdict = nil, Unmeasured
	case relation == Unbounded:
		check.Verdict = NoTarget
	case relation == AtLeast && value >= bound, relation == AtMost && value <= bound, relation == Under && value < bound:
		check.Verdict = Met
	}
	s.Checks = append(s.Checks, check)
}

// Notef adds a note.
func (s *Section) Notef(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// WriteText shows each cell as its median and range, and then the checks and the notes.
func (s *Section) WriteText(w io.Writer) error {
	out := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintf(out, "\n== %s: %s\n\n", s.Measure, s.Title)
	fmt.Fprintf(out, "\t%s\n", strings.Join(s.Columns, "\t"))
	for _, row := range s.Rows {
		fmt.Fprint(out, row.Name)
		for _, column := range s.Columns {
			fmt.Fprint(out, "\t", summary(row.Samples[column]))
		}
		fmt.Fprintln(out)
	}
	fmt.Fprintln(out)
	for _, check := range s.Checks {
		value := "-"
		if check.Value != nil {
			value = Number(*check.Value)
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t", check.Verdict, check.Name, value)
		if check.Relation != Unbounded {
			fmt.Fprintf(out, "target: %s %s", check.Relation, Number(check.Bound))
		}
		if check.Remark != "" {
			fmt.Fprint(out, "\t", check.Remark)
		}
		fmt.Fprintln(out)
	}
	for _, note := range s.Notes {
		fmt.Fprintln(out, "Note:", note)
	}
	return out.Flush()
}

func summary(samples []float64) string {
	if len(samples) == 0 {
		return "-"
	}
	median, low, high := Number(stats.Median(samples)), Number(slices.Min(samples)), Number(slices.Max(samples))
	if low == high {
		return median
	}
	return fmt.Sprintf("%s (%s to %s)", median, low, high)
}

// Number keeps three significant digits, and every digit before the point.
func Number(value float64) string {
	if math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}
