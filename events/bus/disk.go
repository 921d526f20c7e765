package bus

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// roomToGoOn is what must be free before a failed server is started again.
	roomToGoOn = 1 << 20
	// leastVolume keeps a disk that happens to be full at the first start from fixing tiny limits.
	leastVolume = 1 << 30
)

// diskSpace gives the size of the file system that holds a directory, and how much of it is free. Both are 0 if it will not say.
func diskSpace(dir string) (total, free int64) {
	var stat syscall.Statfs_t
	if syscall.Statfs(dir, &stat) != nil {
		return 0, 0
	}
	block := int64(stat.Bsize) //nolint:unconvert // Its type differs between systems.
	return int64(stat.Blocks) * block, int64(stat.Bavail) * block
}

// Volume is the space that the streams in a data directory have: what they take up, and what is free. It is 0 if that is unknown.
func Volume(dataDir string) int64 {
	total, volume := diskSpace(dataDir)
	_ = filepath.WalkDir(filepath.Join(dataDir, server.JetStreamStoreDir), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // The server removes files as it goes.
		}
		if info, err := entry.Info(); err == nil {
			volume += info.Size()
		}
		return nil
	})
	return min(max(volume, leastVolume), total)
}

// CheckRoom writes a file to a data directory and removes it, since free space alone says nothing of quotas or a failed disk.
func CheckRoom(dataDir string) error {
	file, err := os.CreateTemp(dataDir, "room-*.tmp")
	if err == nil {
		// Once it has no name, not even a crash leaves it behind.
		err = os.Remove(file.Name())
		if err == nil {
			_, err = file.Write(make([]byte, roomToGoOn))
		}
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("data directory %s cannot be written: %w", dataDir, err)
}
