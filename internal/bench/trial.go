package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// A result is what one run measured. Each kind of trial fills in some of it.
type result struct {
	elapsed    time.Duration
	rate       float64       // events a second
	cpu        time.Duration // of Ratchet's own process, for the log
	peakMemory int64         // resident bytes
	wrongRows  int
	p50, p99   time.Duration // from publishing to a visible row
	longestGap time.Duration // in which no probe became visible
	cutoverGap time.Duration // the longest such gap next to the cutover
}

func (d *dataset) timed(elapsed time.Duration) result {
	return result{elapsed: elapsed, rate: float64(d.size()) / elapsed.Seconds()}
}

// A trial is one contender doing one job, from a clean start, with its outcome checked.
type trial struct {
	name string
	run  func(context.Context) (result, error)
}

// interleave runs the trials in turn, -runs times over, so that a noisy minute
// falls on all of them. It returns each one's medians by name.
func (r *rig) interleave(ctx context.Context, trials ...trial) (map[string]result, error) {
	runs := map[string][]result{}
	for range r.runs {
		for _, t := range trials {
			got, err := t.run(ctx)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", t.name, err)
			}
			r.log.Info("measured", "trial", t.name, "elapsed", seconds(got.elapsed), "ratchet_cpu", seconds(got.cpu), "ratchet_memory", mebibytes(got.peakMemory))
			runs[t.name] = append(runs[t.name], got)
		}
	}
	medians := map[string]result{}
	for name, all := range runs {
		medians[name] = result{
			elapsed:    median(all, func(r result) time.Duration { return r.elapsed }),
			rate:       median(all, func(r result) float64 { return r.rate }),
			peakMemory: median(all, func(r result) int64 { return r.peakMemory }),
			wrongRows:  median(all, func(r result) int { return r.wrongRows }),
			p50:        median(all, func(r result) time.Duration { return r.p50 }),
			p99:        median(all, func(r result) time.Duration { return r.p99 }),
			longestGap: median(all, func(r result) time.Duration { return r.longestGap }),
			cutoverGap: median(all, func(r result) time.Duration { return r.cutoverGap }),
		}
	}
	return medians, nil
}

func median[T ~int | ~int64 | ~float64](results []result, figure func(result) T) T {
	var values []T
	for _, r := range results {
		values = append(values, figure(r))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// patience bounds every wait for a contender.
const patience = 10 * time.Minute

// await polls until done says so or fails.
func await(ctx context.Context, what string, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		if err := sleep(ctx, 25*time.Millisecond); err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
