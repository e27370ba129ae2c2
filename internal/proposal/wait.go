package proposal

import "time"

// LongestWait bounds how long traffic may wait for the decision on a draft.
const LongestWait = time.Hour
