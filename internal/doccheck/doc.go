// Package doccheck has no code. Its tests keep the manual from naming what is not there.
package doccheck
