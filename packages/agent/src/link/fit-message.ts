// Shortens checkpoints and previews that would pass the limit on one message from an agent.
import { limits } from '@trueup/shared/limits';
import type { AgentMessages } from '@trueup/shared/protocol/messages';
import type { Change, Checkpoint, PolicyReport, ResourceReport } from '@trueup/shared/protocol/report';

const shortMessageChars = 200;
/** Room for the `omitted` count that a shortened report gains. */
const countBytes = 32;

/** The size of a value as JSON, with the comma that follows it in a list. */
const bytesOf = (value: unknown): number => Buffer.byteLength(JSON.stringify(value)) + 1;
const fits = (text: string): boolean => Buffer.byteLength(text) <= limits.agentMessageBytes;

function firstThatFit<Item>(items: Item[], room: number): Item[] {
  let left = room;
  const end = items.findIndex((item) => {
    left -= bytesOf(item);
    return left < 0;
  });
  return end < 0 ? items : items.slice(0, end);
}

/** Lists as many as fit in their short form, then restores the full form of the first ones. */
function abridged<Item>(items: Item[], room: number, shorten: (item: Item) => Item): Item[] {
  const listed = firstThatFit(items.map(shorten), room);
  let left = room - bytesOf(listed);
  for (const [index, item] of items.slice(0, listed.length).entries()) {
    left -= bytesOf(item) - bytesOf(listed[index]);
    if (left < 0) break;
    listed[index] = item;
  }
  return listed;
}

function shortReport({ diff: _diff, message, ...rest }: ResourceReport): ResourceReport {
  return { ...rest, message: message?.slice(0, shortMessageChars) };
}

/** Small reports stay whole, and the large ones share what is left. */
function shareRoom(reports: PolicyReport[], room: number): PolicyReport[] {
  const bySize = reports.map((report) => ({ report, bytes: bytesOf(report) })).sort((a, b) => a.bytes - b.bytes);
  let left = room;
  return bySize.map(({ report, bytes }, index) => {
    const share = left / (bySize.length - index);
    left -= Math.min(bytes, share);
    if (bytes <= share) return report;
    const bare = { ...report, message: report.message?.slice(0, shortMessageChars), resources: [] };
    const resources = abridged(report.resources, share - bytesOf(bare) - countBytes, shortReport);
    return { ...bare, resources, omitted: (report.omitted ?? 0) + report.resources.length - resources.length };
  });
}

/** Operations are never cut: those that don't fit wait for the next checkpoint. */
export function fitCheckpoint(whole: Checkpoint): { checkpoint: Checkpoint; text: string } {
  const text = JSON.stringify(whole);
  if (fits(text)) return { checkpoint: whole, text };
  const room = limits.agentMessageBytes - bytesOf({ ...whole, operations: [], policies: [] });
  const operations = firstThatFit(whole.operations, room / 2);
  const checkpoint = { ...whole, operations, policies: shareRoom(whole.policies, room - bytesOf(operations)) };
  return { checkpoint, text: JSON.stringify(checkpoint) };
}

/** Leaves out diffs until the preview fits. Undefined if that is not enough, because a plan must not hide a change. */
export function fitPreview(whole: AgentMessages['previewed']): string | undefined {
  const text = JSON.stringify(whole);
  if (fits(text)) return text;
  const { changes, drift, unmanaged } = whole.preview;
  const failures = whole.preview.failures.map((one) => ({ ...one, message: one.message.slice(0, shortMessageChars) }));
  const room =
    limits.agentMessageBytes - bytesOf({ ...whole, preview: { changes: [], drift: [], failures, unmanaged } });
  const shorten = (change: Change): Change => ({
    ...change,
    diff: change.diff && '(too many diffs to show)',
    removes: change.removes && ['(too many to show)'],
  });
  const all = abridged([...changes, ...drift], room, shorten);
  if (room < 0 || all.length < changes.length + drift.length) return undefined;
  const preview = { changes: all.slice(0, changes.length), drift: all.slice(changes.length), failures, unmanaged };
  return JSON.stringify({ ...whole, preview });
}
