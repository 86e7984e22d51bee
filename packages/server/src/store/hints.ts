/** Sent after a commit. A hint may be lost, so whoever acts on one also looks at the store now and then. */
export type Hint =
  /** These hosts have a new catalog. */
  | { type: 'catalogs'; versions: [host: string, version: number][] }
  /** These hosts' stored connection changed, so any other that they have is over. */
  | { type: 'connections'; hosts: string[] }
  /** There is something to reconcile, or a rollout to judge. */
  | { type: 'work' }
  | { type: 'events' };
