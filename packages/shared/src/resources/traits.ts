// The facts about a type that the agent and `trueup apply` need too. They are here, and not beside the type's fields,
// because those two load no schemas: the schemas would cost every idle agent over 3 MB.
import type { JsonObject } from '../json.ts';

/**
 * - `state`: something on the machine that is observed and converged, such as a file or a package.
 * - `command`: something that is run. Its effects can't be observed.
 * - `check`: a health check, which changes nothing.
 * - `custom`: a type that a site declares, with a program of its own.
 *
 * Only the name of a `state` resource means the same in every namespace.
 */
export type Kind = 'state' | 'command' | 'check' | 'custom';

export interface Traits {
  kind: Kind;
  /** Raise it when the type gains a field. Older agents then block the policy, and don't ignore the field. */
  version: number;
  /**
   * The latest level at which its provider was corrected in a way that would change a converged machine. Its resources
   * then have a `level`, and below the correction's the provider must go on as it did.
   */
  correctedAt?: number;
  /** Whether a notification makes it run. */
  notifiable: boolean;
  /** From level 2 on, a notification tells it which files have changed. */
  readsNotifiers?: true;
  /** Its name leaves no trace on the machine, so an equal spec under a new name is the same thing. */
  nameIsLabel: boolean;
  /** For a type that edits a part of a file: the field that says which file. A waiting resource keeps only this one. */
  fileField: 'path' | 'user';
  /** The field that names a file under the site's files/. Compiling puts a `blob` in its place. */
  sourceField?: string;
  /** Set if the source is a folder. These are the fields that ask for its hidden entries, and for a purge. */
  tree?: { exactField: string; purgeField: string };
  /** The host is away for a while, so a task with such a step goes one host at a time unless it has a `batch`. */
  takesHostDown?: true;
  /** Its changes replace programs, so a service that it notifies restarts even if it could reload. */
  replacesCode: boolean;
  /** Whether it removes everything below its path that no resource manages. */
  purges(spec: JsonObject): boolean;
  /** Whether converging leaves nothing of the file that was at its path, and so no old secret. */
  overwrites(spec: JsonObject): boolean;
}

/** In any type, the fields that say where on a machine a resource is. A manifest keeps only these of a spec. */
export const placeFields = ['path', 'user', 'home'];

const ordinary: Traits = {
  kind: 'state',
  version: 1,
  notifiable: false,
  nameIsLabel: false,
  fileField: 'path',
  replacesCode: false,
  purges: () => false,
  overwrites: () => false,
};

export const traitsOfKind: Record<Kind, Traits> = {
  state: ordinary,
  command: { ...ordinary, kind: 'command', notifiable: true },
  check: { ...ordinary, kind: 'check' },
  custom: { ...ordinary, kind: 'custom', notifiable: true },
};

/** An ordinary type needs no line here. */
export const unusualTypes: ReadonlyMap<string, Traits> = new Map(
  Object.entries<Traits>({
    file: {
      ...ordinary,
      sourceField: 'source',
      overwrites: (spec) => spec.state === 'absent' || 'content' in spec || 'blob' in spec || 'url' in spec,
    },
    directory: {
      ...ordinary,
      sourceField: 'source',
      tree: { exactField: 'exact', purgeField: 'purge' },
      purges: (spec) => Boolean(spec.purge),
    },
    line: { ...ordinary, nameIsLabel: true },
    exec: traitsOfKind.command,
    check: traitsOfKind.check,
    reboot: { ...traitsOfKind.command, takesHostDown: true },
    package: { ...ordinary, correctedAt: 2, replacesCode: true },
    package_upgrade: { ...traitsOfKind.command, notifiable: false, replacesCode: true },
    service: { ...ordinary, correctedAt: 2, notifiable: true, readsNotifiers: true },
    authorized_key: { ...ordinary, correctedAt: 2, nameIsLabel: true, fileField: 'user' },
    archive: { ...ordinary, correctedAt: 2, sourceField: 'source' },
  }),
);

export const traitsOf = (type: string, kind: Kind = 'state'): Traits => unusualTypes.get(type) ?? traitsOfKind[kind];

/** For where only a resource's id is known. An id starts with its type and a colon. */
export const traitsOfId = (id: string): Traits => traitsOf(id.slice(0, Math.max(0, id.indexOf(':'))));
