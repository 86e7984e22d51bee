import type { Json } from '@trueup/shared/json';
import { asNumber, asText, isTruthy } from '../../values/data.ts';
import { checkBytes, noteWork, slotBytes } from '../../values/size.ts';
import { type Operations, takes, takesMany } from '../operation.ts';

const pythonSyntax: Record<string, string> = { '(?P<': '(?<', '\\A': '(?<![\\s\\S])', '\\Z': '(?![\\s\\S])' };

export function escapeRegex(value: Json | undefined): string {
  return asText(value).replace(/[()[\]{}?*+\-|^$\\.&~#\s]/g, '\\$&');
}

/** Takes Python's spelling of named groups, anchors and leading flags. */
export function compileRegex(pattern?: Json, ignoreCase?: Json, multiline?: Json, extraFlags = ''): RegExp {
  const [prefix = '', inline = ''] = /^\(\?([ims]+)\)/.exec(asText(pattern)) ?? [];
  const flags = new Set(inline + extraFlags + (isTruthy(ignoreCase) ? 'i' : '') + (isTruthy(multiline) ? 'm' : ''));
  const source = asText(pattern)
    .slice(prefix.length)
    .replace(/\\.|\[(?:\\.|[^\]\\])*\]|\(\?P<|\(\?P=(\w+)\)|\$/g, (found, name?: string) => {
      // Python's $ also matches before a final newline.
      if (found === '$') return flags.has('m') ? '$' : '(?=\\n?$)';
      return name ? `\\k<${name}>` : (pythonSyntax[found] ?? found);
    });
  return new RegExp(source, [...flags].join(''));
}

export function allMatches(text: string, pattern: RegExp): RegExpExecArray[] {
  const matches: RegExpExecArray[] = [];
  for (const match of text.matchAll(pattern)) checkBytes(matches.push(match) * (match.length + 3) * slotBytes);
  noteWork(matches.length * 8 * slotBytes);
  return matches;
}

const groupReference = /\\(?:g<(\w+)>|(\d\d?)|([nt\\]))/g;
const replacementEscapes: Record<string, string> = { n: '\n', t: '\t', '\\': '\\' };

function expand(replacement: string, match: RegExpExecArray): string {
  let length = 0;
  return replacement.replace(groupReference, (whole, name?: string, number?: string, character?: string) => {
    if (character) return replacementEscapes[character] ?? whole;
    const group = name ?? number ?? '';
    const numbered = /^\d+$/.test(group);
    if (numbered ? Number(group) >= match.length : !(group in (match.groups ?? {}))) {
      throw new Error(`The pattern has no group ${group}.`);
    }
    const text = (numbered ? match[Number(group)] : match.groups?.[group]) ?? '';
    length += text.length;
    checkBytes(length);
    return text;
  });
}

export const regexFilters: Operations = {
  regex_replace: takes(
    'pattern replacement ignorecase multiline count',
    (value, pattern, replacement = '', ignoreCase, multiline, count = 0) => {
      const text = asText(value);
      const matches = allMatches(text, compileRegex(pattern, ignoreCase, multiline, 'g'));
      let [result, at] = ['', 0];
      for (const match of matches.slice(0, asNumber(count) || undefined)) {
        result += text.slice(at, match.index) + expand(asText(replacement), match);
        checkBytes(result.length);
        at = match.index + match[0].length;
      }
      return result + text.slice(at);
    },
  ),
  regex_search: takesMany('ignorecase multiline', (value, [pattern, ...groups], ignoreCase, multiline) => {
    const match = compileRegex(pattern, ignoreCase, multiline).exec(asText(value));
    return match && (groups.length === 0 ? match[0] : groups.map((group) => expand(asText(group), match)));
  }),
  regex_findall: takes('pattern multiline ignorecase', (value, pattern, multiline, ignoreCase) =>
    allMatches(asText(value), compileRegex(pattern, ignoreCase, multiline, 'g')).map(([whole, ...groups]) =>
      groups.length > 1 ? groups.map((group) => group ?? '') : groups.length === 1 ? (groups[0] ?? '') : whole,
    ),
  ),
  regex_escape: takes('', escapeRegex),
};
