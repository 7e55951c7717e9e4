package cmd_test

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/cmd"
	"github.com/ratchet/ratchet/internal/exampletest"
	"github.com/ratchet/ratchet/projector"
	"github.com/ratchet/ratchet/schema"
)

type Subscriber struct {
	ID      string `json:"id" gorm:"primaryKey"`
	Version int64  `json:"version" ratchet:"version"`
}

var subscribers = schema.Projection[Subscriber]{Topic: "subscribers"}

// This is the whole of a main function.
func ExampleMain() {
	cmd.Main(subscribers)
}

func ExampleProgram() {
	program := cmd.Program{
		Projections: []schema.Declaration{subscribers},
		Configure: func(config *projector.Config) error {
			config.Logger = hclog.Default().Named("read-models")
			return nil
		},
		Commands: []*cobra.Command{{
			Use: "owner",
			Run: func(c *cobra.Command, _ []string) { c.Println("the mailing team") },
		}},
	}
	program.Run(context.Background(), []string{"owner"}, os.Stdout, os.Stderr) // in a main function, program.Main()
	// Output: the mailing team
}

func ExampleProgram_Run() {
	servers, stop := exampletest.ForExample("subscribers") // a throwaway broker and database
	defer stop()
	servers.Publish("subscribers", `{"id": "S-1", "version": 2}`, `{"id": "S-1", "version": 1}`)

	program := cmd.Program{Projections: []schema.Declaration{subscribers}}
	for _, args := range [][]string{{"run", "--until-caught-up"}, {"inspect", "subscribers", "S-1"}, {"replay", "nobody"}} {
		args = append(args, "--brokers", servers.Broker.Addrs[0], "--database-url", servers.DatabaseURL)
		fmt.Println("exit code", program.Run(context.Background(), args, os.Stdout, io.Discard))
	}
	// Output:
	// exit code 0
	// KEY  VERSION  TOPIC        PARTITION  OFFSET  ROW
	// S-1  2        subscribers  0          0       visible
	// exit code 0
	// exit code 2
}
