import { TrueupError } from '@trueup/shared/errors';
import type { BlockSpec } from '@trueup/shared/resources/block';
import { defineProvider } from '../provider.ts';
import { type Edit, sameTexts } from './edit.ts';
import { pathEditProvider } from './edit-provider.ts';

const commentEnds = new Map([
  ['<!--', ' -->'],
  ['/*', ' */'],
]);

function marker(edge: 'BEGIN' | 'END', name: string, comment: string): string {
  return `${comment} ${edge} trueup ${name}${commentEnds.get(comment) ?? ''}`.trim();
}

export function blockEdit(name: string, { path, content = '', comment = '#' }: BlockSpec): Edit {
  const begin = marker('BEGIN', name, comment.trim());
  const end = marker('END', name, comment.trim());
  const broken = (fault: string): TrueupError =>
    new TrueupError('broken-block', `${path} ${fault}. It was left alone: mend the markers by hand.`);
  return {
    claimed(lines) {
      const [from, ...moreBegins] = lines.positionsWhere((text) => text.trim() === begin, [begin]);
      const [to, ...moreEnds] = lines.positionsWhere((text) => text.trim() === end, [end]);
      if (from === undefined && to === undefined) return [];
      if (to === undefined) throw broken(`has the marker "${begin}", but "${end}" is missing`);
      if (from === undefined) throw broken(`has the marker "${end}", but "${begin}" is missing`);
      if (moreBegins.length > 0) throw broken(`has the marker "${begin}" more than once`);
      if (moreEnds.length > 0) throw broken(`has the marker "${end}" more than once`);
      if (to < from) throw broken(`has the marker "${end}" before "${begin}"`);
      return Array.from({ length: to - from + 1 }, (_, offset) => from + offset);
    },
    enforce(lines, claimed) {
      const body = content === '' ? [] : content.replace(/\r*\n?$/, '').split(/\r*\n/);
      if (body.some((text) => text.trim() === begin || text.trim() === end)) {
        throw new TrueupError('broken-block', "The content holds one of the block's own markers.");
      }
      const [from] = claimed;
      if (from === undefined) return [lines.splice(lines.length, 0, [begin, ...body, end])];
      const inner = claimed.slice(1, -1);
      return sameTexts(lines.textsAt(inner), body) ? [] : [lines.splice(from + 1, inner.length, body)];
    },
  };
}

export const blockProvider = defineProvider(
  pathEditProvider<BlockSpec>('block', ({ name, spec }) => blockEdit(name, spec)),
);
