package tallystick

import (
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// folderTransport puts each batch into an embedded ledger's inbox, as a finished spool file.
type folderTransport struct{ inbox string }

var announced sync.Map

func openFolder(folder string, warn *warnings) (Transport, error) {
	if folder == "~" || strings.HasPrefix(folder, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return nil, fmt.Errorf("%w; set TALLYSTICK_URL", err)
		}
		folder = home + folder[1:]
	}
	folder, err := filepath.Abs(folder)
	if err != nil {
		return nil, err
	}
	if _, before := announced.LoadOrStore(folder, true); !before {
		warn.always("TALLYSTICK_URL names no server, so events go to the ledger in " + folder)
	}
	return folderTransport{filepath.Join(folder, "inbox")}, nil
}

func (t folderTransport) Send(_ context.Context, _ string, events [][]byte) error {
	written := time.Now().UnixMicro()
	content := []byte("tallystick-spool 1\n")
	for _, event := range events {
		content = fmt.Appendf(content, "%d %08x %s\n", written, crc32.ChecksumIEEE(event), event)
	}
	name := filepath.Join(t.inbox, fmt.Sprintf("%017d-%s", written, randomName()))
	if err := os.MkdirAll(t.inbox, 0o777); err != nil {
		return err
	}
	if err := os.WriteFile(name+".new", content, 0o666); err != nil {
		_ = os.Remove(name + ".new") // The ledger sweeps up what stays.
		return err
	}
	return os.Rename(name+".new", name+".events")
}

func (folderTransport) Close() {}

// setAside saves undelivered events, and says what became of them.
func setAside(run string, events [][]byte) string {
	path := filepath.Join(os.TempDir(), "tallystick-"+run+".jsonl")
	if err := os.WriteFile(path, jsonLines(events), 0o600); err != nil {
		return "they are lost: " + err.Error()
	}
	return "send them with: tallystick emit " + path
}
