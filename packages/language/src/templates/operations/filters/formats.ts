import { isUtf8 } from 'node:buffer';
import { hash } from 'node:crypto';
import { canonicalJson, isJsonObject, type Json } from '@trueup/shared/json';
import { parse, stringify } from 'yaml';
import { asList, asSize, asText, childOf, entriesOf, toJson, toText, wholeNumber } from '../../values/data.ts';
import { checkBytes, joinChecked, noteWork, sizeOf, slotBytes, withinValueLimits } from '../../values/size.ts';
import { type Operation, type Operations, takes } from '../operation.ts';

const jsonWriter = (defaultIndent: Json): Operation =>
  takes('indent sort_keys ensure_ascii', (value, indent = defaultIndent, _alwaysSorted, ascii = true) => {
    const text = toJson(value, indent === null ? undefined : ' '.repeat(asSize(indent)));
    const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
    return ascii ? text.replace(/[\u0080-\uffff]/g, escaped) : text;
  });

function sortedCopy(value: Json, indent: number): Json {
  // The value may be a template's own copy, which can still grow.
  const { bytes, depth } = sizeOf(value, false);
  // Each item may get a line of its own, with the widest margin.
  withinValueLimits({ bytes: Math.max(bytes * 4, (bytes / slotBytes) * (depth - 1) * indent), depth });
  noteWork(bytes * 64);
  return JSON.parse(canonicalJson(value));
}

/** Quotes what a YAML 1.1 reader would take for something else, such as `no` and `1:20`. */
const yamlWriter = (defaultIndent: number): Operation =>
  takes('indent width sort_keys default_flow_style', (value, indent = defaultIndent, width = 0, _alwaysSorted, flow) =>
    stringify(sortedCopy(value, asSize(indent)), {
      compat: 'yaml-1.1',
      indent: asSize(indent),
      indentSeq: false,
      lineWidth: asSize(width),
      singleQuote: true,
      collectionStyle: flow === true ? 'flow' : 'any',
    }),
  );

function encodingOf(name: Json = 'utf-8'): BufferEncoding {
  const encoding = asText(name).toLowerCase().replaceAll('-', '');
  if (!Buffer.isEncoding(encoding)) throw new Error(`It has no encoding "${name}".`);
  return encoding;
}

function decodeBase64(value: Json, encoding?: Json): string {
  if (!/^[\w+/\s-]*={0,2}\s*$/.test(asText(value))) throw new Error('Its input is not base64.');
  const bytes = Buffer.from(asText(value), 'base64');
  if (encodingOf(encoding) === 'utf8' && !isUtf8(bytes)) {
    throw new Error('It is not UTF-8 text. Put binary content under files/, or decode it with a command.');
  }
  return bytes.toString(encodingOf(encoding));
}

function encodeUrlPart(value: Json): string {
  return encodeURIComponent(toText(value)).replace(
    /[!'()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

function encodeUrl(value: Json): string {
  if (typeof value !== 'object' || value === null) return encodeUrlPart(value).replaceAll('%2F', '/');
  const pairs = isJsonObject(value) ? entriesOf(value) : value.map(asList);
  return joinChecked(pairs, '&', (pair) => joinChecked(pair, '=', encodeUrlPart).replaceAll('%20', '+'));
}

/** Parts stay as they were written. `URL` would normalise them, and drop a port that is its scheme's default. */
function splitUrl(value: Json, part: Json = ''): Json {
  const [, scheme = '', netloc = '', path = '', query = '', fragment = ''] =
    /^(?:([a-z][a-z\d+.-]*):)?(?:\/\/([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?$/is.exec(asText(value)) ?? [];
  const [, username = null, password = null, host = '', port] =
    /^(?:([^:]*)(?::(.*))?@)?(\[.*\]|[^:]*)(?::(\d+))?$/.exec(netloc) ?? [];
  const hostname = host.replace(/^\[|\]$/g, '').toLowerCase() || null;
  const parts = {
    scheme,
    netloc,
    path,
    query,
    fragment,
    username,
    password,
    hostname,
    port: port ? Number(port) : null,
  };
  const found = part === '' ? parts : childOf(parts, asText(part));
  if (found === undefined) throw new Error(`Its parts are ${Object.keys(parts).join(', ')}.`);
  return found;
}

function fromJson(value: Json): Json {
  const parsed = JSON.parse(asText(value));
  withinValueLimits(sizeOf(parsed));
  if (!/\d{16}/.test(asText(value))) return parsed;
  const kept = (token: string): string => (/^-?\d+$/.test(token) ? JSON.stringify(wholeNumber(token)) : token);
  return JSON.parse(asText(value).replace(/"[^"\\]*(?:\\.[^"\\]*)*"|[-\d][\d.eE+-]*/g, kept));
}

function fromYaml(value: Json): Json {
  // The parser needs far more memory and time for each item than the item itself does.
  const marks = asText(value).replace(/[^\n,:?[{-]+/g, '').length;
  checkBytes(marks * 16 * slotBytes);
  noteWork(marks * 256 * slotBytes);
  const parsed = parse(asText(value), { merge: true, logLevel: 'error', intAsBigInt: true }) ?? null;
  return JSON.parse(JSON.stringify(parsed, (_key, each) => (typeof each === 'bigint' ? wholeNumber(each) : each)));
}

const digest = (algorithm: string): Operation => takes('', (value) => hash(algorithm, toText(value), 'hex'));

export const formatFilters: Operations = {
  to_json: jsonWriter(null),
  tojson: jsonWriter(null),
  to_nice_json: jsonWriter(4),
  to_yaml: yamlWriter(2),
  to_nice_yaml: yamlWriter(4),
  from_json: takes('', fromJson),
  from_yaml: takes('', fromYaml),
  b64encode: takes('encoding', (value, encoding) =>
    Buffer.from(toText(value), encodingOf(encoding)).toString('base64'),
  ),
  b64decode: takes('encoding', decodeBase64),
  urlencode: takes('', encodeUrl),
  urlsplit: takes('query', splitUrl),
  hash: takes('hashtype', (value, type = 'sha1') => hash(asText(type).replace('_', '-'), toText(value), 'hex')),
  checksum: digest('sha1'),
  sha1: digest('sha1'),
  md5: digest('md5'),
};
