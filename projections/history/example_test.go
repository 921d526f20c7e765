package history_test

import (
	"context"
	"fmt"
	"log"

	"github.com/reckon-dev/reckon/events"
	"github.com/reckon-dev/reckon/events/store"
	"github.com/reckon-dev/reckon/projections"
	"github.com/reckon-dev/reckon/projections/history"
)

// This lists the runs of each instance in an export, and says how the instance stands.
func ExampleReader() {
	file, err := history.ReadFile("testdata/report.jsonl")
	if err != nil {
		log.Fatal(err)
	}
	histories, err := history.FromFile(file).Histories(context.Background(), store.Filter{})
	if err != nil {
		log.Fatal(err)
	}
	for _, h := range histories {
		fmt.Println(h.State.Instance, "is", projections.StandingOf(h.State).State)
		for _, record := range h.Records {
			for _, decision := range record.Decisions {
				if started, ok := decision.(events.RunStarted); ok {
					fmt.Println("  run", started.Run, "was", started.Plan)
				}
			}
		}
	}
	// Output:
	// App/web is Ended
	//   run 1 was deploy
	//   run 2 was deploy
	//   run 3 was delete
}
