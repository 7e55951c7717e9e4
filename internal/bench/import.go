package main

import "context"

const importOverLog = ratchetImport + ", with every row also in the log"

func importing(ctx context.Context, r *rig) error {
	return r.withDataset(ctx, unique(r.events), func(d *dataset) error {
		return r.withDataset(ctx, unique(0), func(empty *dataset) error {
			// Both make a new projection, which reads its topic first.
			load := func(name, topic string) trial {
				return trial{name, func(ctx context.Context) (result, error) {
					if err := d.forgetProjection(ctx); err != nil {
						return result{}, err
					}
					d.otherTopic = topic
					defer func() { d.otherTopic = "" }()
					return d.command(ctx, "import", view, "--query", "SELECT * FROM "+d.oracle())
				}}
			}
			results, err := r.interleave(ctx, load(ratchetImport, empty.topic), load(importOverLog, d.topic), d.replay())
			if err != nil {
				return err
			}
			r.table("Importing "+count(float64(d.size()))+" rows", "command", "time", "against a replay", "peak memory")
			for _, name := range []string{ratchetReplay, ratchetImport, importOverLog} {
				got := results[name]
				r.row(name, seconds(got.elapsed), ratio(got.elapsed.Seconds(), results[ratchetReplay].elapsed.Seconds()), mebibytes(got.peakMemory))
			}
			return nil
		})
	})
}
