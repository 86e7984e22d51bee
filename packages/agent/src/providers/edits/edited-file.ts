import type { Stats } from 'node:fs';
import { TrueupError } from '@trueup/shared/errors';
import type { Attributes } from '../../host/files/attributes.ts';
import type { Place } from '../../host/files/managed-paths.ts';
import { readWhole } from '../../host/files/read-file.ts';
import { type Edit, type FormerLine, formerLines, restore } from './edit.ts';
import { type Splice, TextLines } from './text-lines.ts';

/** Only an inverse has it: the claimed lines before the first change, and whether there was a file. */
export type Former = { lines: FormerLine[]; existed: boolean };

export interface EditSpec {
  state?: 'present' | 'absent';
  validate?: string;
  former?: Former;
}

/** One resource's edit, and where it goes. */
export interface EditRequest {
  spec: EditSpec;
  edit: Edit;
  path: string;
  create: boolean;
  /** For the file, and for its folder, if they have to be made. */
  fresh?: { file: Attributes; folder: Attributes };
}

export interface ObservedEdit {
  /** Where the file really is. */
  path: string;
  splices: Splice[];
  existed: boolean;
  remains: boolean;
  /** Whether it had lines in the file before. */
  hadLines: boolean;
  /** Set if there is a change, and it can be undone. */
  former?: Former;
}

/** A file in memory, as the edits of a batch leave it, one after the other. */
export class EditedFile {
  readonly lines: TextLines;
  /** As it is on disk. */
  readonly stats: Stats | undefined;
  exists: boolean;

  constructor(readonly place: Place) {
    const found = readWhole(place);
    if (found?.content.includes(0))
      throw new TrueupError('not-text', `${place.path} holds NUL bytes, so it is not text.`);
    this.lines = new TextLines(found?.content ?? Buffer.alloc(0));
    this.stats = found?.stats;
    this.exists = found !== undefined;
  }

  /** If it throws, nothing has changed. */
  edit({ spec, edit, create }: EditRequest): ObservedEdit {
    const { lines, exists: existed, place } = this;
    const adds = spec.former ? spec.former.lines.length > 0 : spec.state !== 'absent';
    if (adds && !existed && !create && !spec.former) {
      throw new TrueupError('no-file', `${place.path} doesn't exist. Set "create: true" to make it.`);
    }
    const claimed = edit.claimed(lines);
    const former = claimed.every((index) => lines.isUtf8At(index)) ? formerLines(lines, claimed) : undefined;
    let splices: Splice[] = [];
    // A revert doesn't bring back a file that something else removed.
    if (spec.former) splices = existed ? restore(lines, claimed, spec.former.lines) : [];
    else splices = adds ? edit.enforce(lines, claimed) : lines.remove(claimed);
    if (splices.length > 0) this.exists = lines.length > 0 || spec.former?.existed !== false;
    return {
      path: place.path,
      splices,
      existed,
      remains: this.exists,
      hadLines: claimed.length > 0,
      former: former && splices.length > 0 ? { lines: former, existed } : undefined,
    };
  }
}
