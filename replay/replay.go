// Package replay rebuilds a projection from the log while people keep reading it.
//
// A rebuild loads a new generation beside the served one, checks with the guard
// that nothing would be lost, and cuts the view over. The generation that it
// replaced is kept for a rollback. Get a [Rebuilder] from package projector.
package replay

import (
	"context"
	"time"

	"github.com/ratchet/ratchet/internal/pipeline"
	"github.com/ratchet/ratchet/internal/store"
)

// Policy says what a cutover does when the log would give less than the view has.
type Policy string

// The policies.
const (
	// Refuse returns a [RefusedError]. Under PartialHistory it means KeepNewer.
	Refuse Policy = ""
	// KeepNewer carries the served rows over.
	KeepNewer Policy = "keep-newer"
	// TrustLog accepts the log's result, and carries nothing over.
	TrustLog Policy = "trust-log"
)

// Options tune one rebuild. The zero value is safe.
type Options struct {
	Policy Policy
	// RowsPerSecond caps the rows written until the guard has passed. Default: no cap.
	RowsPerSecond int
	// Progress, if set, is called as the work goes on.
	Progress func(Progress)
}

// Progress is how far a rebuild or a verification has got.
type Progress struct {
	Stage       Stage
	Done, Total int64 // offsets, while Loading
}

// Stage is one step of a rebuild or a verification.
type Stage string

// The stages, in order.
const (
	Loading     Stage = "loading"
	Importing   Stage = "importing"
	Indexing    Stage = "indexing"
	Comparing   Stage = "comparing"
	CuttingOver Stage = "cutting over"
)

// Result describes a cutover.
type Result struct {
	Generation int   // the one now served
	Events     int64 // read by this call; a resumed rebuild has read more
	Parked     int64
	Carried    int64 // rows and remembered deletes carried over from the generation before
	// Pause is how long the writers were fenced.
	Pause time.Duration
}

// ErrBusy means that another process is rebuilding or repairing the projection.
var ErrBusy = store.ErrBusy

// Rebuilder rebuilds one projection. It is safe for concurrent use.
type Rebuilder struct {
	engine       *pipeline.Engine
	memory       int
	keepPrevious time.Duration
}

// Replay builds a new generation from the start of the log, or resumes one that
// was interrupted, and cuts over to it.
func (r *Rebuilder) Replay(ctx context.Context, options Options) (Result, error) {
	j := r.newJob(options)
	err := r.engine.Lead(ctx, j.rebuild)
	return j.result, err
}

// Rollback catches the previous generation up, passes it through the guard and
// cuts over to it. It takes a binary of that generation's revision.
func (r *Rebuilder) Rollback(ctx context.Context, options Options) (Result, error) {
	j := r.newJob(options)
	err := r.engine.Lead(ctx, j.rollback)
	return j.result, err
}
