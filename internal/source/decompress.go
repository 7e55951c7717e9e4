package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// maxBatchBytes is the most that one record batch may decompress to.
const maxBatchBytes = 64 << 20

var errTooLarge = fmt.Errorf("it decompresses to more than the limit of %d MiB", maxBatchBytes>>20)

// Kafka's numbers for its codecs.
const (
	codecNone = iota
	codecGzip
	codecSnappy
	codecLZ4
	codecZstd
)

// zstdDecoder's own limit also caps the window, which the highest level declares
// as 128 MiB however small the batch.
var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(max(maxBatchBytes, 128<<20)))
})

// decompressor keeps the state of the streaming codecs for reuse.
type decompressor struct {
	source bytes.Reader
	gzip   *gzip.Reader
	lz4    *lz4.Reader
}

// decompress fills dst, which is empty, or a larger buffer in its place.
func (d *decompressor) decompress(dst, src []byte, codec int16) ([]byte, error) {
	d.source.Reset(src)
	switch codec {
	case codecNone:
		// A copy, so that a mapper that writes on a record spoils no later reading.
		return append(dst, src...), nil
	case codecGzip:
		if d.gzip == nil {
			d.gzip = new(gzip.Reader)
		}
		if err := d.gzip.Reset(&d.source); err != nil {
			return dst, err
		}
		return readAll(dst, d.gzip)
	case codecSnappy:
		return unsnappy(dst, src)
	case codecLZ4:
		if d.lz4 == nil {
			d.lz4 = lz4.NewReader(nil)
		}
		d.lz4.Reset(&d.source)
		return readAll(dst, d.lz4)
	case codecZstd:
		decoder, err := zstdDecoder()
		if err != nil {
			return dst, err
		}
		if dst, err = decoder.DecodeAll(src, dst); len(dst) > maxBatchBytes || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			err = errTooLarge
		}
		return dst, err
	}
	return dst, fmt.Errorf("compression codec %d is unknown", codec)
}

// unsnappy reads both raw snappy and the xerial framing that Java writes.
func unsnappy(dst, src []byte) ([]byte, error) {
	for ; ; dst = grow(dst) {
		out, err := xerial.DecodeCapped(dst, src)
		switch short := errors.Is(err, xerial.ErrDstTooSmall); {
		case len(out) > maxBatchBytes, short && cap(dst) > maxBatchBytes:
			return dst, errTooLarge
		case !short:
			return out, err
		}
	}
}

func readAll(dst []byte, r io.Reader) ([]byte, error) {
	for {
		if len(dst) == cap(dst) {
			dst = grow(dst)
		}
		n, err := r.Read(dst[len(dst):cap(dst)])
		switch dst = dst[:len(dst)+n]; {
		case len(dst) > maxBatchBytes:
			return dst, errTooLarge
		case errors.Is(err, io.EOF):
			return dst, nil
		case err != nil:
			return dst, err
		}
	}
}

// grow returns a copy with more room: at most one byte past the limit, which is
// enough to tell that a batch exceeds it.
func grow(buffer []byte) []byte {
	size := max(4*cap(buffer), 256<<10)
	if size >= maxBatchBytes {
		size = maxBatchBytes + 1
	}
	return append(make([]byte, 0, size), buffer...)
}
