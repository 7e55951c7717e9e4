package replay_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/ratchet/ratchet/internal/exampletest"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/replay"
	"github.com/ratchet/ratchet/schema"
)

type Subscriber struct {
	ID      string `json:"id" gorm:"primaryKey"`
	Version int64  `json:"version" ratchet:"version"`
}

// exampleProjection is a projection of two subscribers, on throwaway servers.
func exampleProjection() (*projector.Projection, *exampletest.Servers, func()) {
	servers, stop := exampletest.ForExample("subscribers")
	servers.Publish("subscribers", `{"id": "S-1", "version": 1}`, `{"id": "S-2", "version": 1}`)
	p, err := projector.New(servers.Config(), schema.Projection[Subscriber]{Topic: "subscribers"})
	if err != nil {
		log.Panic(err)
	}
	if err := p.CatchUp(context.Background()); err != nil {
		log.Panic(err)
	}
	projection, err := p.Projection("subscribers")
	if err != nil {
		log.Panic(err)
	}
	return projection, servers, func() { p.Close(); stop() }
}

// The guard refuses a rebuild from a log that has lost its history.
func ExampleRebuilder_Replay() {
	projection, servers, stop := exampleProjection()
	defer stop()
	ctx := context.Background()
	servers.Broker.Trim("subscribers") // as retention would

	_, err := projection.Replay(ctx, replay.Options{})
	if refused, ok := errors.AsType[*replay.RefusedError](err); ok {
		fmt.Printf("refused: %+v\n", refused.Losses)
	}
	result, err := projection.Replay(ctx, replay.Options{Policy: replay.KeepNewer})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println("carried over", result.Carried)
	// Output:
	// refused: [{Kind:lost Rows:2 Sample:[[S-1] [S-2]]}]
	// carried over 2
}

func ExampleRebuilder_Rollback() {
	projection, _, stop := exampleProjection()
	defer stop()
	ctx := context.Background()

	result, err := projection.Replay(ctx, replay.Options{})
	fmt.Println("generation", result.Generation, err)
	result, err = projection.Rollback(ctx, replay.Options{})
	fmt.Println("generation", result.Generation, err)
	// Output:
	// generation 2 <nil>
	// generation 1 <nil>
}

func ExampleRebuilder_Verify() {
	projection, servers, stop := exampleProjection()
	defer stop()
	servers.Broker.Trim("subscribers") // the log can no longer vouch for either row

	found, err := projection.Verify(context.Background(), replay.VerifyOptions{})
	if err != nil {
		log.Panic(err)
	}
	for _, difference := range found.Differences {
		fmt.Println(difference.Kind, difference.Key)
	}
	// Output:
	// extra [S-1]
	// extra [S-2]
}
