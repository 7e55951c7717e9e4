// Command service is a user's binary, of the revision that the linker sets.
package main

import (
	"os"

	"github.com/ratchet/ratchet/cmd"
	"github.com/ratchet/ratchet/internal/world/items"
)

var revision string

func main() {
	if revision == "2" {
		cmd.Main(items.Second(os.Getenv("TOPIC")))
	}
	cmd.Main(items.First(os.Getenv("TOPIC")))
}
