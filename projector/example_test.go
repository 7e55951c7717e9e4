package projector_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/ratchet/ratchet/internal/exampletest"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/schema"
)

type Subscriber struct {
	ID      string `json:"id" gorm:"primaryKey"`
	Email   string `json:"email"`
	Version int64  `json:"version" ratchet:"version"`
}

var subscribers = schema.Projection[Subscriber]{Topic: "subscribers"}

// Run the service inside your own program, and read what was just published.
func ExampleWaitFor() {
	servers, stop := exampletest.ForExample("subscribers") // a throwaway broker and database
	defer stop()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	p, err := projector.New(servers.Config(), subscribers)
	if err != nil {
		log.Panic(err)
	}
	defer p.Close()
	stopped := make(chan error)
	go func() { stopped <- p.Run(ctx) }()

	db, err := gorm.Open(postgres.Open(servers.DatabaseURL))
	if err != nil {
		log.Panic(err)
	}
	servers.Publish("subscribers", `{"id": "S-1", "email": "ada@example.com", "version": 7}`)
	if err := projector.WaitFor(ctx, db, subscribers, Subscriber{ID: "S-1", Version: 7}); err != nil {
		log.Panic(err)
	}
	var found Subscriber
	if err := db.Take(&found, "email = ?", "ada@example.com").Error; err != nil {
		log.Panic(err)
	}
	fmt.Printf("%+v\n", found)

	cancel()
	fmt.Println(<-stopped)
	// Output:
	// {ID:S-1 Email:ada@example.com Version:7}
	// <nil>
}

// New reports every fault at once, and does not connect.
func ExampleNew() {
	type Draft struct{ Title string }
	_, err := projector.New(projector.Config{}, schema.Projection[Draft]{Topic: "drafts"})
	fmt.Println(err)
	// Output:
	// invalid declaration:
	//   drafts: no key: tag a field `gorm:"primaryKey"`
	//   drafts: no version: tag a field `ratchet:"version"`
}

func ExampleProjector_CatchUp() {
	servers, stop := exampletest.ForExample("subscribers")
	defer stop()
	servers.Publish("subscribers",
		`{"id": "S-1", "email": "new@example.com", "version": 2}`,
		`{"id": "S-1", "email": "old@example.com", "version": 1}`)

	p, err := projector.New(servers.Config(), subscribers)
	if err != nil {
		log.Panic(err)
	}
	defer p.Close()
	if err := p.CatchUp(context.Background()); err != nil {
		log.Panic(err)
	}
	statuses, err := p.Status(context.Background())
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(statuses[0].Name, "has lag", statuses[0].Lag)
	fmt.Println(servers.Query("SELECT email FROM subscribers"))
	// Output:
	// subscribers has lag 0
	// [new@example.com]
}

func ExampleProjection_DeadLetters() {
	servers, stop := exampletest.ForExample("subscribers")
	defer stop()
	servers.Publish("subscribers", `{"id": "S-1", "version": 1}`, `{"id": "S-2"}`, `not JSON`)
	ctx := context.Background()

	p, err := projector.New(servers.Config(), subscribers)
	if err != nil {
		log.Panic(err)
	}
	defer p.Close()
	if err := p.CatchUp(ctx); err != nil {
		log.Panic(err)
	}
	projection, err := p.Projection("subscribers")
	if err != nil {
		log.Panic(err)
	}
	for letter, err := range projection.DeadLetters(ctx, projector.Selection{}) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Printf("offset %d, %s: %s\n", letter.Offset, letter.Reason, letter.Value)
	}
	fmt.Println(projection.DropDeadLetters(ctx, projector.Selection{Reason: "malformed"}))
	// Output:
	// offset 1, no-version: {"id": "S-2"}
	// offset 2, malformed: not JSON
	// 1 <nil>
}
