//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	becomeRatchetIfChild()
	os.Exit(m.Run())
}

func TestHeadlineAtToySize(t *testing.T) {
	chart := filepath.Join(t.TempDir(), "chart.svg")
	var out strings.Builder
	o := parseFlags([]string{"-kfake", "-events", "1000", "-runs", "1", "-workloads", "mixed", "-chart", chart})
	require.NoError(t, run(t.Context(), o, &out))
	for _, contender := range []string{ratchetLive, ratchetReplay, handBatched, handPerEvent, copyFloor} {
		assert.Regexp(t, `\| `+contender+` \| [\d,]+ \| [\d.]+x \| 0 \|`, out.String())
	}
	assert.FileExists(t, chart)
}
