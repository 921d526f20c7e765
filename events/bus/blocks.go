package bus

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
)

// A message in one of the server's block files is laid out as below, in little-endian order. The top bit of the
// length says that it has headers. The checksum covers all but the two lengths of four bytes.
//
//	length(4) sequence(8) time(8) subject length(2) subject [header length(4) header] data checksum(8)
const (
	messagePrefix   = 22
	checksumSize    = 8
	hasHeaders      = 1 << 31
	compressedBlock = "cmp"
)

// checkStreams cuts what is damaged out of the streams' files. The server must not be running.
//
// The server has no way to ask for that. While it trusts its index, it says nothing of damage. Without its
// index, as after a crash, it erases all that follows the damage in the same block: megabytes of others' records.
func checkStreams(dataDir string, logger *slog.Logger) {
	streams := os.DirFS(filepath.Join(dataDir, server.JetStreamStoreDir))
	dirs, _ := fs.Glob(streams, "*/streams/*/msgs") // The pattern is valid.
	for _, dir := range dirs {
		dir = filepath.Join(dataDir, server.JetStreamStoreDir, dir)
		stream := filepath.Base(filepath.Dir(dir))
		keepIn := filepath.Join(dataDir, "damaged")
		if err := errors.Join(checkSettings(filepath.Dir(dir), stream, keepIn, logger), checkStream(dir, stream, keepIn, logger)); err != nil {
			logger.Warn("a stream's files could not be checked", "stream", stream, "error", err)
		}
	}
}

// checkSettings sets a stream's settings aside if they fail their checksum. The server passes over such a stream,
// and finds its messages when it is created again, but saves the new settings only if there are no old ones.
func checkSettings(dir, stream, keepIn string, logger *slog.Logger) error {
	path := filepath.Join(dir, server.JetStreamMetaFile)
	settings, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	stored, err := os.ReadFile(filepath.Join(dir, server.JetStreamMetaFileSum))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	key := sha256.Sum256([]byte(stream))
	checksum, _ := highwayhash.New64(key[:]) // The key has the right size.
	checksum.Write(settings)
	if hex.EncodeToString(checksum.Sum(nil)) == string(stored) {
		return nil
	}
	kept := filepath.Join(keepIn, fmt.Sprintf("%s-%d-%s", stream, time.Now().Unix(), server.JetStreamMetaFile))
	logger.Error("part of a stream is damaged: its settings are made again, and its records stay", "stream", stream, "file", path, "keptIn", kept)
	if err := os.MkdirAll(keepIn, 0o700); err != nil {
		return err
	}
	return os.Rename(path, kept)
}

func checkStream(dir, stream, keepIn string, logger *slog.Logger) error {
	blocks, err := fs.Glob(os.DirFS(dir), "*.blk")
	if err != nil {
		return err
	}
	index := filepath.Join(dir, "index.db")
	dropIndex := func() error {
		if err := os.Remove(index); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	// A file that ends between two messages shows no damage, so the histories are always indexed afresh.
	if strings.HasSuffix(stream, "_HISTORY") {
		err = dropIndex()
	}
	for _, name := range blocks {
		path := filepath.Join(dir, name)
		block, readErr := os.ReadFile(path)
		if readErr != nil || bytes.HasPrefix(block, []byte(compressedBlock)) {
			err = errors.Join(err, readErr)
			continue
		}
		key := sha256.Sum256([]byte(stream + "-" + strings.TrimSuffix(name, ".blk")))
		checksum, _ := highwayhash.New64(key[:]) // The key has the right size.
		sound, damaged := sift(block, checksum)
		if len(damaged) == 0 {
			continue
		}
		kept := filepath.Join(keepIn, fmt.Sprintf("%s-%d-%s", stream, time.Now().Unix(), name))
		logger.Error("part of a stream is damaged, and is left out; instances that lose records recover from the cluster",
			"stream", stream, "file", path, "bytes", len(damaged), "keptIn", kept)
		err = errors.Join(err, dropIndex(), replaceBlock(path, sound, kept, damaged))
	}
	return err
}

// sift parts a block's whole messages from its other bytes. It overwrites the block.
func sift(block []byte, checksum hash.Hash) (sound, damaged []byte) {
	sound = block[:0]
	for rest := block; len(rest) > 0; {
		if length := messageLength(rest, checksum); length > 0 {
			sound, rest = append(sound, rest[:length]...), rest[length:]
		} else {
			// The length may be what is wrong, so the next message can begin anywhere.
			damaged, rest = append(damaged, rest[0]), rest[1:]
		}
	}
	return sound, damaged
}

// messageLength is that of the message with which some bytes begin, or 0 if they begin with no whole one.
func messageLength(data []byte, checksum hash.Hash) int {
	if len(data) < messagePrefix+checksumSize {
		return 0
	}
	flagged := binary.LittleEndian.Uint32(data)
	length, subjectEnd := int(flagged&^hasHeaders), messagePrefix+int(binary.LittleEndian.Uint16(data[20:]))
	if length > len(data) || subjectEnd > length-checksumSize {
		return 0
	}
	body := data[subjectEnd : length-checksumSize]
	if flagged&hasHeaders != 0 {
		if len(body) < 4 {
			return 0
		}
		headerLength := int(binary.LittleEndian.Uint32(body))
		body = body[4:]
		if headerLength > len(body) || !bytes.HasSuffix(body[:headerLength], []byte("\r\n\r\n")) {
			return 0
		}
	}
	checksum.Reset()
	checksum.Write(data[4:20])
	checksum.Write(data[messagePrefix:subjectEnd])
	checksum.Write(body)
	if !bytes.Equal(checksum.Sum(nil), data[length-checksumSize:length]) {
		return 0
	}
	return length
}

// replaceBlock changes the block only once the bytes that it loses are safe elsewhere.
func replaceBlock(path string, sound []byte, kept string, damaged []byte) error {
	if err := os.MkdirAll(filepath.Dir(kept), 0o700); err != nil {
		return err
	}
	if err := writeSynced(kept, damaged); err != nil {
		return err
	}
	next := filepath.Join(filepath.Dir(kept), "next.tmp")
	if err := writeSynced(next, sound); err != nil {
		return errors.Join(err, os.Remove(next))
	}
	return os.Rename(next, path)
}

func writeSynced(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Sync(), file.Close())
}
