package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// limitKey is the stream metadata that holds the size limit that Reckon chose, or one of the words below.
const (
	limitKey = "reckon.dev/default-max-bytes"
	// noLimit means that the user asked for none.
	noLimit = "none"
	// onTrial means that the limit is the largest that fits. Whoever opens the stream next halves it.
	onTrial = "trial"
)

const (
	// observationsShare is how many times smaller the default limit of OBSERVATIONS is than that of HISTORY.
	observationsShare = 4
	largestLimit      = 1 << 46
	smallestLimit     = 1 << 20
)

// volumeLimit is the stream's share of a known volume, or 0. The rest is for
// the server's own files, and for the space that it gives back only in batches.
func (s *stream) volumeLimit() int64 {
	if s == s.history {
		return s.options.Volume / 2
	}
	return s.options.Volume / 2 / observationsShare
}

// tooLarge reports whether a server or an account has no room for a stream's size limit.
func tooLarge(err error) bool {
	return hasCode(err, codeNoStorage, codeStreamTooLarge) || hasCode(err, codeNoPeers) && strings.Contains(err.Error(), "insufficient storage")
}

// createLimited creates a stream with a limit that suits its server. A client
// cannot ask how much room there is, but a limit that does not fit is refused.
func (s *stream) createLimited(ctx context.Context, config jetstream.StreamConfig) (*jetstream.StreamInfo, error) {
	limit, withLimit := s.volumeLimit(), withDefaultLimit
	followsHistory := limit == 0 && s == s.observations && s.history.limit > 0
	switch {
	case followsHistory:
		limit = max(s.history.limit/observationsShare, smallestLimit)
	case limit == 0:
		limit, withLimit = largestLimit, withTrialLimit
	}
	info, err := s.createAsAllowed(ctx, withLimit(config, limit))
	if followsHistory && tooLarge(err) && s.mayAwaitRoom() {
		return nil, fmt.Errorf("%s: %w", err.Error(), errTryAgain)
	}
	for tooLarge(err) && limit >= 2*smallestLimit {
		limit /= 2
		info, err = s.createAsAllowed(ctx, withLimit(config, limit))
	}
	return info, err
}

// mayAwaitRoom is true for a while after the first refusal. A trial of the histories' limit
// reserves all the room, and a cluster's servers free that some time after one has answered.
func (s *stream) mayAwaitRoom() bool {
	s.firstRefused = cmp.Or(s.firstRefused, time.Now())
	return time.Since(s.firstRefused) < min(s.options.Timeout, s.options.Patience/2)
}

// lostLimit reports whether a stream had a default limit and has none now, as a restore leaves it.
func lostLimit(config jetstream.StreamConfig) bool {
	mark := config.Metadata[limitKey]
	return config.MaxBytes <= 0 && mark != "" && mark != noLimit
}

// leastLimit leaves a stream room above what it holds. The server would meet a lower limit by erasing.
func leastLimit(info *jetstream.StreamInfo) int64 {
	return max(int64(info.State.Bytes)/4*5, smallestLimit)
}

// chooseLimit finishes what createLimited began, and does the same for a stream that has lost its limit. Several workers may do so at once.
func (s *stream) chooseLimit(ctx context.Context, info *jetstream.StreamInfo, given int64) (_ *jetstream.StreamInfo, err error) {
	isDue := s.options.DefaultLimits && s.options.Volume == 0 && given == 0
	for limit := int64(largestLimit); isDue && lostLimit(info.Config) && limit/2 >= leastLimit(info); limit /= 2 {
		info, err = s.tryLimit(ctx, withTrialLimit(info.Config, limit))
		if err != nil {
			return nil, err
		}
	}
	limit := info.Config.MaxBytes
	if limit <= 0 || info.Config.Metadata[limitKey] != onTrial {
		return info, nil
	}
	// A limit reserves its space, and the other stream and other users need some.
	if limit/2 >= leastLimit(info) {
		limit /= 2
	}
	return s.tryLimit(ctx, withDefaultLimit(info.Config, limit))
}

// tryLimit describes the stream as it is afterwards. A refusal is no error, and another worker may have set a limit meanwhile.
func (s *stream) tryLimit(ctx context.Context, config jetstream.StreamConfig) (*jetstream.StreamInfo, error) {
	updated, err := s.js.UpdateStream(ctx, config)
	switch {
	case tooLarge(err):
		return s.info(ctx, "")
	case err != nil:
		return nil, err
	}
	return updated.CachedInfo(), nil
}

func withDefaultLimit(config jetstream.StreamConfig, limit int64) jetstream.StreamConfig {
	return withMarkedLimit(config, limit, strconv.FormatInt(limit, 10))
}

func withTrialLimit(config jetstream.StreamConfig, limit int64) jetstream.StreamConfig {
	return withMarkedLimit(config, limit, onTrial)
}

func withMarkedLimit(config jetstream.StreamConfig, limit int64, mark string) jetstream.StreamConfig {
	config.Metadata = maps.Clone(config.Metadata)
	config.MaxBytes, config.Metadata[limitKey] = limit, mark
	return config
}

// nextLimit gives the size limit that an existing stream should have, and its value of limitKey.
// A default limit grows with the volume and never shrinks. One that a user has set is left alone.
func (s *stream) nextLimit(info *jetstream.StreamInfo, given int64) (limit int64, mark string) {
	limit, mark = info.Config.MaxBytes, info.Config.Metadata[limitKey]
	switch {
	case given < 0:
		return -1, noLimit
	case given > 0:
		return given, mark
	case s.options.Volume == 0:
		return limit, mark
	case limit <= 0 && mark != noLimit:
		// A stream that is restored, or from before there was a default, may hold more than its share already.
		limit = max(s.volumeLimit(), leastLimit(info))
	case mark == strconv.FormatInt(limit, 10):
		limit = max(limit, s.volumeLimit())
	default:
		return limit, mark
	}
	return limit, strconv.FormatInt(limit, 10)
}

// settingsByCode names what the operator of a NATS server or account would change.
var settingsByCode = map[jetstream.ErrorCode]string{
	codeStreamLimit:     "raise the account's max_streams: Reckon needs two streams",
	codeLimitRequired:   "the account has max_bytes_required, so --max-history-size and --max-observations-size cannot be none",
	codeStreamTooLarge:  "raise the account's store_max_stream_bytes, or lower --max-history-size or --max-observations-size",
	codeNoStorage:       "raise the server's max_file_store or the account's max_file, or lower --max-history-size or --max-observations-size",
	codeNoTier:          "the account has no limits for this number of replicas: add that tier, or change --replicas",
	codeSubjectsOverlap: "another stream has some of its subjects: use another --prefix",
	codeNotClustered:    "a lone server keeps one replica",
}

// explainRefusal makes an [ErrUnsuitable] of an answer that waiting will not change.
func explainRefusal(err error) error {
	api, ok := errors.AsType[*jetstream.APIError](err)
	switch {
	case !ok || errors.Is(err, ErrUnsuitable):
		return err
	case settingsByCode[api.ErrorCode] != "":
		return unsuitablef("%w: %s", err, settingsByCode[api.ErrorCode])
	case tooLarge(err):
		return unsuitablef("%w: %s", err, settingsByCode[codeNoStorage])
	case api.ErrorCode == codeNoPeers:
		return fmt.Errorf("%w: start three servers, raise their max_ha_assets, or ask for fewer replicas", err)
	case api.ErrorCode == codeInvalidStream, api.Code == 400 && !transient(err):
		return unsuitablef("%w: the NATS server's or account's settings rule this out", err)
	}
	return err
}

// Usage is the size of one copy of a stream. Limit is below 1 if it has none.
type Usage struct {
	Name         string
	Bytes, Limit int64
}

// Usage describes the streams that answer. It does not retry.
func (s *Store) Usage(ctx context.Context) []Usage {
	var all []Usage
	for _, stream := range []*stream{s.history, s.observations} {
		if info, err := stream.info(ctx, ""); err == nil {
			all = append(all, Usage{stream.name, int64(info.State.Bytes), info.Config.MaxBytes})
		}
	}
	return all
}
