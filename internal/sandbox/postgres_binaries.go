package sandbox

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	embedded "github.com/fergusstrange/embedded-postgres"
)

// installations are where packages put PostgreSQL's server programs, off the PATH.
var installations = []string{
	"/usr/lib/postgresql/[1-9][0-9]/bin",
	"/usr/pgsql-*/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
}

// postgresBinaries returns a directory that holds PostgreSQL's server programs.
// If the machine has none, it unpacks a downloaded build under scratch.
func postgresBinaries(scratch string) (string, error) {
	if dir := os.Getenv("RATCHET_TEST_POSTGRES_BIN"); dir != "" {
		if !hasServer(dir) {
			return "", fmt.Errorf("RATCHET_TEST_POSTGRES_BIN: %s lacks initdb, pg_ctl or postgres", dir)
		}
		return filepath.Abs(dir)
	}
	candidates := filepath.SplitList(os.Getenv("PATH"))
	for _, pattern := range installations {
		dirs, _ := filepath.Glob(pattern) // the patterns are well formed
		slices.Reverse(dirs)              // newest first
		candidates = append(candidates, dirs...)
	}
	if i := slices.IndexFunc(candidates, hasServer); i >= 0 {
		return filepath.Abs(candidates[i])
	}
	return downloadPostgres(scratch)
}

func hasServer(dir string) bool {
	for _, program := range []string{"initdb", "pg_ctl", "postgres"} {
		if _, err := exec.LookPath(filepath.Join(dir, program)); err != nil {
			return false
		}
	}
	return true
}

// downloadPostgres fetches the archive, once per user, and unpacks it. The
// library does that only on its way to starting a server, which it cannot do as
// root, so an encoding that does not exist stops it after the unpacking.
func downloadPostgres(scratch string) (string, error) {
	root := filepath.Join(scratch, "download")
	config := embedded.DefaultConfig().Port(0).Encoding("none").Logger(io.Discard).
		BinariesPath(root).RuntimePath(filepath.Join(scratch, "unused"))
	err := embedded.NewDatabase(config).Start()
	if dir := filepath.Join(root, "bin"); hasServer(dir) {
		return dir, nil
	}
	return "", fmt.Errorf("PostgreSQL is not installed, and downloading it failed: %w", err)
}
