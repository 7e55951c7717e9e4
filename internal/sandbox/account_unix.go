//go:build unix

package sandbox

import (
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// serverAccount makes a directory for PostgreSQL and says whom to run it as.
// PostgreSQL refuses to run as root, so root hands both to nobody.
func serverAccount() (dir string, account *syscall.SysProcAttr, err error) {
	if os.Geteuid() != 0 {
		dir, err = os.MkdirTemp("", "ratchet-postgres-")
		return dir, &syscall.SysProcAttr{}, err
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return "", nil, fmt.Errorf("PostgreSQL cannot run as root: %w", err)
	}
	uid, _ := strconv.Atoi(nobody.Uid) // always decimal on Unix
	gid, _ := strconv.Atoi(nobody.Gid)
	// Not TMPDIR: root's own is often closed to other users.
	if dir, err = os.MkdirTemp("/tmp", "ratchet-postgres-"); err != nil {
		return "", nil, err
	}
	account = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	return dir, account, os.Chown(dir, uid, gid)
}
