/** Sent after a commit. A hint may be lost, so whoever acts on one also looks at the store now and then. */
export type Hint =
  /** An API token was revoked. */
  | { type: 'tokens' }
  /** The rotation of the CA took a step. */
  | { type: 'authorities' }
  /** These hosts have a new catalog. */
  | { type: 'catalogs'; versions: [host: string, version: number][] }
  /** These hosts' stored connection changed, so any other that they have is over. */
  | { type: 'connections'; hosts: string[] }
  /** These hosts have an order or a cancel to pull. */
  | { type: 'orders'; hosts: string[] }
  /** This run has changed. */
  | { type: 'run'; id: string }
  /** There is something to reconcile, or a rollout to judge. */
  | { type: 'work' }
  /** A drain or an undrain is complete, or waits for other readers than before. */
  | { type: 'drains' }
  /** Another server has left questions or answers for this one. */
  | { type: 'inbox'; recipient: string }
  | { type: 'events' };

/** A hint as JSON texts of at most `bytes` each, which together say the same. One that can't be split is lost. */
export function splitHint(hint: Hint, bytes: number): string[] {
  const text = JSON.stringify(hint);
  if (Buffer.byteLength(text) <= bytes) return [text];
  const [name, list] = Object.entries(hint).find(([, value]) => Array.isArray(value) && value.length > 1) ?? [];
  if (name === undefined || !Array.isArray(list)) return [];
  const middle = Math.ceil(list.length / 2);
  return [list.slice(0, middle), list.slice(middle)].flatMap((half) => splitHint({ ...hint, [name]: half }, bytes));
}
