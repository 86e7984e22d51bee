import Type, { type TInteger, type TString } from 'typebox';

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
