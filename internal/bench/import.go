package main

import "context"

func importing(ctx context.Context, r *rig) error {
	return r.withDataset(ctx, unique(r.events), func(d *dataset) error {
		load := trial{ratchetImport, func(ctx context.Context) (result, error) {
			if err := d.forgetProjection(ctx); err != nil {
				return result{}, err
			}
			return d.command(ctx, "import", view, "--query", "SELECT * FROM "+d.oracle())
		}}
		results, err := r.interleave(ctx, load, d.live(), d.replay())
		if err != nil {
			return err
		}
		r.table("Importing "+count(float64(d.size()))+" rows", "command", "time", "against a replay", "peak memory")
		for _, name := range []string{ratchetImport, ratchetReplay} {
			got := results[name]
			r.row(name, seconds(got.elapsed), ratio(got.elapsed.Seconds(), results[ratchetReplay].elapsed.Seconds()), mebibytes(got.peakMemory))
		}
		return nil
	})
}
