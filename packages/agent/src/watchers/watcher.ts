export interface PathWatch {
  path: string;
  depth?: 'entries' | 'tree';
}

export interface WatchListener {
  /** Something may have changed there. It gets the object that was given to `watch`. */
  changed(watch: PathWatch): void;
  /** Events may have been lost. */
  overflowed(): void;
  /** Some paths can't be watched, until the next call of `watch` at least. */
  incomplete(reason: string): void;
}

export interface Watcher {
  /** Replaces what is watched. */
  watch(watches: PathWatch[], listener: WatchListener): void;
  add(watch: PathWatch): void;
  close(): void;
}
