package sandbox

import (
	"os"
	"syscall"
)

func serverAccount() (dir string, account *syscall.SysProcAttr, err error) {
	dir, err = os.MkdirTemp("", "ratchet-postgres-")
	return dir, &syscall.SysProcAttr{}, err
}
