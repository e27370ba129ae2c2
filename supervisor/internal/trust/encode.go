package trust

import (
	"encoding/asn1"
	"encoding/base64"
	"slices"
	"strconv"

	"golang.org/x/crypto/cryptobyte"
	tags "golang.org/x/crypto/cryptobyte/asn1"
)

// These encoders write what encoding/pem and go-pkcs12 do, but into one buffer each.
// With a distribution's roots, those took a sixth of a supervisor's start.

// The identifiers of RFC 7292, and the attribute by which Java knows a trusted root.
var (
	oidData         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 7, 1}
	oidCertBag      = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 10, 1, 3}
	oidX509         = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 22, 1}
	oidFriendlyName = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 9, 20}
	oidJavaTrusted  = asn1.ObjectIdentifier{2, 16, 840, 1, 113894, 746875, 1, 1}
	oidAnyUsage     = asn1.ObjectIdentifier{2, 5, 29, 37, 0}
)

const (
	tagBMPString = tags.Tag(30)
	pfxVersion   = 3
	// bytesPerLine makes a line of 64 characters.
	bytesPerLine = 48
	// overhead is more than either format adds to a certificate, besides base64.
	overhead = 128
)

func roomFor(certificates [][]byte) (bytes int) {
	for _, der := range certificates {
		bytes += len(der) + overhead
	}
	return bytes + overhead
}

func encodePEM(certificates [][]byte) []byte {
	out := make([]byte, 0, roomFor(certificates)*4/3)
	for _, der := range certificates {
		out = append(out, "-----BEGIN CERTIFICATE-----\n"...)
		for line := range slices.Chunk(der, bytesPerLine) {
			out = append(base64.StdEncoding.AppendEncode(out, line), '\n')
		}
		out = append(out, "-----END CERTIFICATE-----\n"...)
	}
	return out
}

// encodeForJava makes a PKCS #12 trust store with no password.
func encodeForJava(certificates [][]byte) ([]byte, error) {
	b := cryptobyte.NewBuilder(make([]byte, 0, roomFor(certificates)))
	b.AddASN1(tags.SEQUENCE, func(b *cryptobyte.Builder) {
		b.AddASN1Int64(pfxVersion)
		addDataList(b, func(b *cryptobyte.Builder) {
			addDataList(b, func(b *cryptobyte.Builder) {
				for i, der := range certificates {
					addBag(b, "root"+strconv.Itoa(i), der)
				}
			})
		})
	})
	return b.Bytes()
}

func addBag(b *cryptobyte.Builder, name string, der []byte) {
	b.AddASN1(tags.SEQUENCE, func(b *cryptobyte.Builder) {
		addTyped(b, oidCertBag, func(b *cryptobyte.Builder) {
			addOctets(b, oidX509, func(b *cryptobyte.Builder) { b.AddBytes(der) })
		})
		// DER sorts a set. With a name of more than four characters, the first attribute is the shorter.
		b.AddASN1(tags.SET, func(b *cryptobyte.Builder) {
			addAttribute(b, oidJavaTrusted, func(b *cryptobyte.Builder) { b.AddASN1ObjectIdentifier(oidAnyUsage) })
			addAttribute(b, oidFriendlyName, func(b *cryptobyte.Builder) {
				b.AddASN1(tagBMPString, func(b *cryptobyte.Builder) {
					for _, letter := range name {
						b.AddUint16(uint16(letter))
					}
				})
			})
		})
	})
}

func addDataList(b *cryptobyte.Builder, members cryptobyte.BuilderContinuation) {
	addOctets(b, oidData, func(b *cryptobyte.Builder) { b.AddASN1(tags.SEQUENCE, members) })
}

func addOctets(b *cryptobyte.Builder, kind asn1.ObjectIdentifier, content cryptobyte.BuilderContinuation) {
	b.AddASN1(tags.SEQUENCE, func(b *cryptobyte.Builder) {
		addTyped(b, kind, func(b *cryptobyte.Builder) { b.AddASN1(tags.OCTET_STRING, content) })
	})
}

func addTyped(b *cryptobyte.Builder, kind asn1.ObjectIdentifier, value cryptobyte.BuilderContinuation) {
	b.AddASN1ObjectIdentifier(kind)
	b.AddASN1(tags.Tag(0).ContextSpecific().Constructed(), value)
}

func addAttribute(b *cryptobyte.Builder, kind asn1.ObjectIdentifier, value cryptobyte.BuilderContinuation) {
	b.AddASN1(tags.SEQUENCE, func(b *cryptobyte.Builder) {
		b.AddASN1ObjectIdentifier(kind)
		b.AddASN1(tags.SET, value)
	})
}
