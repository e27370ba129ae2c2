package proposal

import "time"

// LongestWait bounds how long traffic may wait for the decision on a draft.
const LongestWait = time.Hour

// GaveUp is in the event of a denial whose client left while the question was still open.
const GaveUp = "the connection ended before an answer came"

// Unapprovable comes before the cause in the event of a denial that nobody could be asked about.
const Unapprovable = "its draft cannot be approved: "
