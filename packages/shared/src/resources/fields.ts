import Type, { type TArray, type TInteger, type TSchema, type TString } from 'typebox';
import { durationPattern } from '../duration.ts';

// `x-kind` tells the site reader how to normalise what was typed. `x-expected` words the error for a bad value.

export const storeKeyPattern = '^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$';

export const absolutePath = (description: string): TString =>
  Type.String({ description, pattern: '^/[^\\0]*$', 'x-kind': 'path', 'x-expected': 'an absolute path' });

export const label = (description = 'A label of your choice.'): TString =>
  Type.String({ description, pattern: '^[^\\0\\n\\r]+$', maxLength: 512, 'x-expected': 'one line of text' });

/** Normalised to four octal digits. */
export const mode = (description = 'Permissions in octal: 644, 0644, "0644" or 0o644.'): TString =>
  Type.String({ description, pattern: '^[0-7]{4}$', 'x-kind': 'mode', 'x-expected': 'an octal mode such as 0644' });

export const account = (description: string): TString =>
  Type.String({
    description,
    pattern: '^[A-Za-z0-9_][A-Za-z0-9_.@-]*\\$?$',
    'x-expected': 'a user or group name, or a number',
  });

export const duration = (description: string): TString =>
  Type.String({ description, pattern: durationPattern, 'x-expected': 'a duration such as 500ms, 30s, 10m or 1h' });

export const regularExpression = (description: string): TString => Type.String({ description, 'x-kind': 'regex' });

export const sha256Digest = (description: string): TString =>
  Type.String({ description, pattern: '^[0-9a-fA-F]{64}$', 'x-expected': '64 hexadecimal digits' });

/** A site may give one value. The rendered resource always has a list. */
export const oneOrMore = <Item extends TSchema>(item: Item, description: string): TArray<Item> =>
  Type.Array(item, { description, 'x-kind': 'one-or-more' });

export const command = (description: string) =>
  Type.Union([Type.String({ minLength: 1 }), Type.Array(Type.String(), { minItems: 1 })], {
    description,
    'x-expected': 'a command: text for /bin/sh, or a list of arguments',
  });

export const presence = Type.Optional(Type.Enum(['present', 'absent'], { description: 'Default: present.' }));

export const ownership = {
  owner: Type.Optional(account('The owning user, by name or number.')),
  group: Type.Optional(account('The owning group, by name or number.')),
};

export const downloaded = {
  url: Type.Optional(
    Type.String({
      pattern: '^https?://',
      description: 'Where the host downloads it. Redirects are followed, and nothing is used before it is verified.',
      'x-expected': 'an http or https URL',
    }),
  ),
  sha256: Type.Optional(sha256Digest('The digest that the download must have.')),
};

export const validator = Type.Optional(
  Type.String({
    pattern: '%s',
    description: 'A command that must accept the new content before it is put in place. `%s` is the candidate.',
    'x-expected': 'a command with %s where the candidate file goes',
  }),
);

/** The fields of one resource type. Any other key is an error. */
export const fields = <Properties extends Type.TProperties>(properties: Properties) =>
  Type.Object(properties, { additionalProperties: false });

/** A name of digits alone would be taken for a number. */
export const accountName = (description: string): TString =>
  Type.String({
    description,
    pattern: '^(?!\\d+$)[A-Za-z0-9_][A-Za-z0-9_.@-]*\\$?$',
    maxLength: 256,
    'x-expected': 'a name of letters, digits, "_", ".", "@" and "-"',
  });

export const accountNumber = (description: string): TInteger =>
  Type.Integer({ description, minimum: 0, maximum: 2 ** 32 - 2 });

export const systemAccount = Type.Optional(
  Type.Boolean({ description: 'When it is created, take its number from the range for system accounts.' }),
);
