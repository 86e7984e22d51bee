import { limits } from '../limits.ts';
import type { RemovableHost, Removal, RemovalRequest } from './host-lifecycle.ts';

/** Removes the hosts of a preview, in as many requests as that takes. `done` grows with each, so it is right after an error too. */
export async function removeInParts(
  shown: RemovableHost[],
  send: (hosts: RemovalRequest['hosts']) => Promise<Removal>,
  done: Removal = { removed: [], skipped: [], unable: [] },
): Promise<Removal> {
  for (let start = 0; start < shown.length; start += limits.removedHosts) {
    const part = shown.slice(start, start + limits.removedHosts);
    const { removed, skipped, unable } = await send(part.map(({ name, enrolment }) => ({ name, enrolment })));
    done.removed.push(...removed);
    done.skipped.push(...skipped);
    done.unable.push(...unable);
  }
  return done;
}
