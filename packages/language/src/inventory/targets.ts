import { TrueupError } from '@trueup/shared/errors';
import { isJsonObject, type Json } from '@trueup/shared/json';
import type { Target } from '../site/site.ts';
import { describeValue, quote, suggest } from '../site/wording.ts';
import { sizeOfPattern } from './host-patterns.ts';

const parts = ['any', 'all', 'except'];

function invalid(message: string): TrueupError {
  return new TrueupError('invalid-target', message);
}

function termsOf(value: Json | undefined): string[] {
  if (value === undefined || value === null || value === '') return [];
  return (Array.isArray(value) ? value : [value]).map((term) => {
    if (typeof term === 'object') {
      throw invalid(`A target is made of groups, hosts, globs and ranges, not ${describeValue(term)}.`);
    }
    sizeOfPattern(String(term));
    return String(term);
  });
}

/** Reads the short or the long form of a target. Throws a TrueupError for a bad one. */
export function parseTarget(value: Json | Target): Target {
  const long = isJsonObject(value) ? value : { any: value as Json };
  const unknown = Object.keys(long).find((key) => !parts.includes(key));
  if (unknown !== undefined) throw invalid(`A target has no key ${quote(unknown)}.${suggest(unknown, parts)}`);
  const target = { any: termsOf(long.any), all: termsOf(long.all), except: termsOf(long.except) };
  if (target.any.length + target.all.length > 0) return target;
  // An empty list must never come to mean every host.
  if (target.except.length > 0 && long.any === undefined && long.all === undefined) return { ...target, any: ['all'] };
  throw invalid('The target is empty. Name a group or a host, or write "all" for every host.');
}

/** The target as a person would say it. */
export function describeTarget({ any, all, except }: Target): string {
  const either = any.length > 1 && all.length > 0 ? `(${any.join(' or ')})` : any.join(' or ');
  const wanted = [either, ...all].filter((part) => part !== '').join(' and ');
  return except.length > 0 ? `${wanted} except ${except.join(', ')}` : wanted;
}
