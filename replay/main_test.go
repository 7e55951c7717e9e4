package replay_test

import (
	"flag"
	"testing"

	"github.com/ratchet/ratchet/internal/sandbox/testenv"
)

var seed = flag.Uint64("seed", 1, "seed of the randomised tests")

func TestMain(m *testing.M) { testenv.Main(m) }
