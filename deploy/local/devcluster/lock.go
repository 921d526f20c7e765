package devcluster

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

var errLocked = errors.New("locked by another process")

// tryLock takes a file lock, which lasts until the file is closed or this
// process dies.
func tryLock(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errLocked
		}
		return nil, &os.PathError{Op: "lock", Path: path, Err: err}
	}
	return file, nil
}

// awaitLock takes a file lock, and calls waiting once if it has to wait.
func awaitLock(ctx context.Context, path string, waiting func()) (*os.File, error) {
	file, err := tryLock(path)
	if !errors.Is(err, errLocked) {
		return file, err
	}
	waiting()
	err = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, false, func(context.Context) (bool, error) {
		var err error
		file, err = tryLock(path)
		if errors.Is(err, errLocked) {
			return false, nil
		}
		return true, err
	})
	return file, err
}
