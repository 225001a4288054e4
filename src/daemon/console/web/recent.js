// The last ten seconds of bins, with their labels.

const WINDOW_S = 10;

export class Recent {
  /** Where the next request for the feed starts. */
  cursor = 0;
  /** Oldest first; null where a bin was lost. @type {(Bin | null)[]} */
  bins = [];
  /** @type {Map<number, number[]>} */
  labels = new Map();
  binS = 0.02;

  get capacity() {
    return Math.round(WINDOW_S / this.binS);
  }

  /** Returns how many bins were added. @param {Feed} feed @param {number} binUs */
  add(feed, binUs) {
    [this.cursor, this.binS] = [feed.cursor, binUs / 1e6];
    const before = this.bins.length;
    for (const bin of feed.bins.filter(({ status }) => status !== "rejected")) {
      const lost = bin.seq - (this.bins.at(-1)?.seq ?? bin.seq - 1) - 1;
      // Acquisition has restarted, and will use the same numbers for other bins.
      if (lost < -1) this.labels.clear();
      this.bins.push(...Array(Math.max(0, Math.min(lost, this.capacity))).fill(null), bin);
    }
    const added = this.bins.length - before;
    this.bins = this.bins.slice(-this.capacity);
    for (const { seq, values } of feed.labels) this.labels.set(seq, values);
    for (const seq of this.labels.keys()) {
      if (this.labels.size > 2 * this.capacity) this.labels.delete(seq);
    }
    return added;
  }

  /** What a client would have acted on, bin by bin. */
  decoded() {
    return this.bins.map((bin) => (bin && bin.status !== "uncalibrated" ? bin.values : undefined));
  }

  labelled() {
    return this.bins.map((bin) => (bin ? this.labels.get(bin.seq) : undefined));
  }
}
