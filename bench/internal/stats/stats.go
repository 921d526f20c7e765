package stats

import (
	"math"
	"slices"
)

// Confidence is the least chance that an [Interval] holds the true median.
const Confidence = 0.9

// Median is NaN for no samples.
func Median(samples []float64) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// Interval is a median and where the true one lies.
type Interval struct {
	Median, Low, High float64
	// Confident is false if there are too few samples to reach [Confidence]. Low and High are then the extremes.
	Confident bool
}

// Estimate gives the narrowest pair of order statistics that reaches [Confidence],
// which takes five samples or more. It needs at least one.
func Estimate(samples []float64) Interval {
	sorted, n := slices.Sorted(slices.Values(samples)), len(samples)
	interval := Interval{Median: Median(sorted), Low: sorted[0], High: sorted[n-1]}
	// The number of samples below the true median is binomial. The interval that
	// drops k from each end misses if at most k fall on one side.
	exactly, atMost := math.Pow(0.5, float64(n)), 0.0
	for k := range n / 2 {
		atMost += exactly
		if 1-2*atMost < Confidence {
			break
		}
		interval.Low, interval.High, interval.Confident = sorted[k], sorted[n-1-k], true
		exactly *= float64(n-k) / float64(k+1)
	}
	return interval
}

// Ratios divides round by round, which cancels whatever slowed a whole round.
func Ratios(samples, reference []float64) []float64 {
	ratios := make([]float64, len(samples))
	for round, sample := range samples {
		ratios[round] = sample / reference[round]
	}
	return ratios
}

// Comparison is a subject's ratio to a reference, beside that of a control: the reference measured again.
type Comparison struct{ Ratio, Control Interval }

// Compare takes one sample of each for every round.
func Compare(subject, control, reference []float64) Comparison {
	return Comparison{Ratio: Estimate(Ratios(subject, reference)), Control: Estimate(Ratios(control, reference))}
}

// Clear reports whether the ratio's interval lies wholly to one side of both the control's and 1.
func (c Comparison) Clear() bool {
	return c.Ratio.Confident && c.Control.Confident && (c.Ratio.Low > max(c.Control.High, 1) || c.Ratio.High < min(c.Control.Low, 1))
}

// Order gives the turns of a round, in a Williams design: each contender takes every place, and follows every other,
// equally often. That takes as many rounds as there are contenders, or twice as many if their number is odd.
func Order(contenders, round int) []int {
	order := make([]int, contenders)
	for place := range order {
		first := (place + 1) / 2
		if place%2 == 0 {
			first = contenders - first
		}
		order[place] = (first + round) % contenders
	}
	if contenders%2 == 1 && round%2 == 1 {
		slices.Reverse(order)
	}
	return order
}
