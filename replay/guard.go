package replay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/source"
	"github.com/ratchet/ratchet/internal/store"
)

// RefusedError means that a cutover was refused, and the view is as it was.
// Its message says what would have been lost and what to run next.
type RefusedError struct {
	Losses []Loss // empty if the refusal is not about rows
	cause  store.ObstacleError
}

// Loss is one kind of harm that a cutover would have done.
type Loss struct {
	Kind   string // lost, lowered, revived or flipped
	Rows   int64
	Sample [][]string // a few of their keys
}

func (e *RefusedError) Error() string { return "refused: " + e.cause.Message }

func (e *RefusedError) Unwrap() error { return &e.cause }

func refuse(format string, args ...any) error {
	return &RefusedError{cause: store.ObstacleError{Message: fmt.Sprintf(format, args...)}}
}

var (
	losses = []store.Finding{store.Lost, store.Lowered, store.Revived, store.Flipped}
	harm   = map[store.Finding]string{
		store.Lost:    "rows lost",
		store.Lowered: "rows set back to a lower version",
		store.Revived: "deleted rows revived",
		store.Flipped: "conflicts settled the other way",
	}
	// alwaysCarried is what no log can be expected to give back.
	alwaysCarried = []store.Finding{store.Imported, store.Remembered, store.Buried}
)

func among(found map[store.Finding]int64, kinds []store.Finding) []store.Finding {
	return slices.DeleteFunc(slices.Clone(kinds), func(f store.Finding) bool { return found[f] == 0 })
}

func (j *job) carryPolicy() string { return cmp.Or(string(j.Policy), "refuse") }

// guard compares the next generation with one snapshot of the served one, and
// carries rows over or refuses.
func (j *job) guard(ctx context.Context) error {
	// Most of the distance is covered first, to keep the snapshot short.
	if err := j.describe(ctx); err != nil {
		return err
	}
	goals, err := j.servedGoals(ctx, j.Store)
	if err != nil {
		return err
	}
	if err := j.writer.Advance(ctx, goals); err != nil {
		return err
	}
	return j.writer.Persevere(ctx, func() error {
		tx := j.Store.Begin(store.Snapshot)
		defer tx.Rollback(ctx)
		if err := j.compare(ctx, tx); err != nil {
			return err
		}
		return tx.Commit(ctx)
	})
}

func (j *job) compare(ctx context.Context, tx *store.Tx) error {
	goals, err := j.servedGoals(ctx, tx)
	if err != nil {
		return err
	}
	if err := j.writer.AdvanceIn(ctx, tx, goals); err != nil {
		return err
	}
	pair := store.Pair{Served: j.served, Next: j.next}
	found, err := tx.Find(ctx, pair)
	if err != nil {
		return err
	}
	keep := j.Policy == KeepNewer && pair.CanCarry()
	if err := j.carry(ctx, tx, pair, found, keep); err != nil || keep || len(among(found, losses)) == 0 {
		return err
	}
	// Compaction may have removed a row's event for the sake of one that the served generation has yet to read.
	if slices.ContainsFunc(j.logs, func(log source.Log) bool { return log.Compacted }) {
		if err := j.describe(ctx); err != nil {
			return err
		}
		if err := j.writer.AdvanceIn(ctx, tx, pipeline.Goals(j.logs, pipeline.End)); err != nil {
			return err
		}
		if found, err = tx.Find(ctx, pair); err != nil || len(among(found, losses)) == 0 {
			return err
		}
	}
	return j.refusal(ctx, tx, pair, found)
}

func (j *job) carry(ctx context.Context, tx *store.Tx, pair store.Pair, found map[store.Finding]int64, keep bool) error {
	kinds := among(found, alwaysCarried)
	if keep {
		kinds = append(kinds, among(found, losses)...)
	}
	if !pair.CanCarry() && found[store.Remembered] > 0 {
		j.Logger.Warn("remembered deletes mean nothing under another key or version, and are left behind", "deletes", found[store.Remembered])
	}
	if len(kinds) == 0 || !pair.CanCarry() {
		return nil
	}
	j.result.Carried = 0
	for _, kind := range kinds {
		j.result.Carried += found[kind]
	}
	return tx.Carry(ctx, pair, kinds, j.carryPolicy())
}

func (j *job) refusal(ctx context.Context, tx *store.Tx, pair store.Pair, found map[store.Finding]int64) error {
	const sampleSize = 5
	refused := &RefusedError{}
	var message strings.Builder
	fmt.Fprintf(&message, "generation %d has less than the view. Cutting over would mean:\n", j.next.Number)
	for _, kind := range among(found, losses) {
		sample, err := tx.Sample(ctx, pair, kind, sampleSize)
		if err != nil {
			return err
		}
		refused.Losses = append(refused.Losses, Loss{string(kind), found[kind], sample})
		keys := make([]string, len(sample))
		for i, key := range sample {
			keys[i] = fmt.Sprintf("%.100q", strings.Join(key, ", "))
		}
		fmt.Fprintf(&message, "  %s: %d, such as %s\n", harm[kind], found[kind], strings.Join(keys, " "))
	}
	command := "replay " + j.Model.Name
	if j.next.State == store.Previous {
		command = "rollback " + j.Model.Name
	}
	message.WriteString("Retention or compaction may have removed their events, or the mapper may be at fault. The view is unchanged.\n")
	if pair.CanCarry() {
		fmt.Fprintf(&message, "  `%s --keep-newer` carries the served rows over\n", command)
	} else {
		message.WriteString("  the key or the version changed, so --keep-newer cannot carry rows over\n")
	}
	fmt.Fprintf(&message, "  `%s --trust-log` accepts the log's result", command)
	refused.cause.Message = message.String()
	return refused
}

// checkPolicies refuses a cutover that would drop row-level security by accident.
func (j *job) checkPolicies(ctx context.Context, q store.Querier) error {
	served, err := store.Policies(ctx, q, j.served)
	if err != nil || len(served) == 0 {
		return err
	}
	next, err := store.Policies(ctx, q, j.next)
	if err != nil {
		return err
	}
	dropped := slices.DeleteFunc(served, func(line string) bool {
		// A new revision may change its own policies, but switching them all off takes a person.
		return slices.Contains(next, line) || line != store.RowSecurity && slices.Contains(j.served.DeclaredPolicies, line)
	})
	if len(dropped) == 0 {
		return nil
	}
	return refuse("the cutover would drop from %s:\n  %s\nAdd that to the declaration's SQL under a higher Revision, or remove it from the table by hand, and run this again",
		j.served.Relation(), strings.Join(dropped, "\n  "))
}

// checkWriters refuses to take the view from a live writer and leave it with none.
func (j *job) checkWriters(ctx context.Context) error {
	if j.willWrite || j.served == nil || j.served.Revision == j.Model.Revision {
		return nil
	}
	writers, err := j.Store.Writers(ctx, j.Model.Name)
	if err != nil {
		return err
	}
	writing := slices.ContainsFunc(writers, func(w store.Writer) bool { return w.Revision == j.served.Revision && w.State != store.Stopped })
	// A successor that has stopped goes on after the cutover.
	successor := slices.ContainsFunc(writers, func(w store.Writer) bool { return w.Revision == j.Model.Revision })
	if writing && !successor {
		return refuse("a service of revision %d is writing the view, and none of revision %d is running to take over, so the view would go stale. "+
			"Start `run` from this binary first, or stop the other service", j.served.Revision, j.Model.Revision)
	}
	return nil
}
