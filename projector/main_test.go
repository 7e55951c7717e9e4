package projector_test

import (
	"testing"

	"github.com/ratchet/ratchet/internal/sandbox/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
