package main

import (
	"os"
	"runtime/pprof"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ratchet/ratchet/cmd"
)

// The benchmark runs Ratchet by starting its own binary again with these set.
const (
	shapeVariable    = "BENCH_SHAPE"
	topicVariable    = "BENCH_TOPIC"
	profileVariable  = "BENCH_PROFILE"
	registryVariable = "BENCH_REGISTRY"
)

// becomeRatchetIfChild does not return in such a process: it is then an ordinary user's binary.
func becomeRatchetIfChild() {
	name := os.Getenv(shapeVariable)
	if name == "" {
		return
	}
	if path := os.Getenv(profileVariable); path != "" {
		if err := pprof.StartCPUProfile(must(os.Create(path))); err != nil {
			panic(err)
		}
		cobra.OnFinalize(pprof.StopCPUProfile) // Main exits without running deferred calls
	}
	all := append([]*shape{customerShape, deletableShape, wideShape, documentShape, uuidShape, compositeShape}, formatShapes...)
	chosen := all[slices.IndexFunc(all, func(s *shape) bool { return s.name == name })]
	cmd.Main(chosen.declare(os.Getenv(topicVariable)))
}
