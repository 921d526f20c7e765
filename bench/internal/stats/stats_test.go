package stats

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestMedian(t *testing.T) {
	samples := []float64{9, 1, 4, 2}
	if even, odd := Median(samples), Median(samples[:3]); even != 3 || odd != 4 || samples[0] != 9 {
		t.Errorf("medians %v and %v of %v, want 3 and 4 and the samples unmoved", even, odd, samples)
	}
	if got := Median(nil); !math.IsNaN(got) {
		t.Errorf("the median of nothing is %v", got)
	}
}

func TestEstimatePicksTheRanksOfTheSignTest(t *testing.T) {
	for n, want := range map[int]Interval{
		1: {1, 1, 1, false}, 4: {2.5, 1, 4, false}, 5: {3, 1, 5, true}, 7: {4, 1, 7, true},
		8: {4.5, 2, 7, true}, 11: {6, 3, 9, true}, 20: {10.5, 6, 15, true},
	} {
		var ranks []float64
		for i := range n {
			ranks = append(ranks, float64(n-i))
		}
		if got := Estimate(ranks); got != want {
			t.Errorf("%d samples: %+v, want %+v", n, got, want)
		}
	}
}

func TestEstimateHoldsTheMedianOfSkewedSamples(t *testing.T) {
	const trials = 4000
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{5, 8, 12} {
		held, samples := 0.0, make([]float64, n)
		for range trials {
			for i := range samples {
				samples[i] = random.ExpFloat64()
			}
			if interval := Estimate(samples); interval.Low <= math.Ln2 && math.Ln2 <= interval.High {
				held++
			}
		}
		if held/trials < Confidence {
			t.Errorf("%d samples: held in %v of %d trials", n, held, trials)
		}
	}
}

func TestADifferenceIsClearOnlyBeyondTheControl(t *testing.T) {
	// The machine's speed varies far more than the contenders do.
	reference := []float64{100, 50, 200, 80, 120}
	times := func(factors ...float64) (samples []float64) {
		for round, factor := range factors {
			samples = append(samples, factor*reference[round])
		}
		return samples
	}
	control := times(0.9, 1.1, 1, 0.95, 1.05)
	for name, test := range map[string]struct {
		subject, control []float64
		want             bool
	}{
		"faster":              {times(1.2, 1.3, 1.15, 1.2, 1.25), control, true},
		"slower":              {times(0.8, 0.7, 0.85, 0.8, 0.8), control, true},
		"overlapping":         {times(1.2, 1.3, 1.08, 1.2, 1.25), control, false},
		"too few rounds":      {times(3, 3, 3, 3), control[:4], false},
		"a lopsided control":  {times(1, 0.99, 1.01, 1, 1), times(0.9, 0.9, 0.9, 0.9, 0.9), false},
		"the control, itself": {control, control, false},
	} {
		if got := Compare(test.subject, test.control, reference); got.Clear() != test.want {
			t.Errorf("%s: clear is %v: %+v", name, got.Clear(), got)
		}
	}
}

func TestOrderIsBalanced(t *testing.T) {
	for _, n := range []int{2, 4, 6} {
		places, pairs := map[[2]int]bool{}, map[[2]int]bool{}
		for round := range n {
			order := Order(n, round)
			if len(slices.Compact(slices.Sorted(slices.Values(order)))) != n {
				t.Fatalf("round %d of %d repeats a contender: %v", round, n, order)
			}
			for place, contender := range order {
				if places[[2]int{place, contender}] = true; place > 0 {
					pairs[[2]int{order[place-1], contender}] = true
				}
			}
		}
		if len(places) != n*n || len(pairs) != n*(n-1) {
			t.Errorf("%d contenders: %d places and %d successions", n, len(places), len(pairs))
		}
	}
}

func TestThreeContendersTakeEveryOrderInSixRounds(t *testing.T) {
	orders := map[[3]int]bool{}
	for round := range 6 {
		orders[[3]int(Order(3, round))] = true
	}
	if len(orders) != 6 {
		t.Errorf("the orders are %v", orders)
	}
}
