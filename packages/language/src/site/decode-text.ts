export type DecodedText = { text: string } | { line: number; problem: string };

/** Without a byte-order mark, UTF-16 shows by the zero byte beside its first character. */
function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return 'utf-16le';
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return 'utf-16be';
  return 'utf-8';
}

function lineOf(text: string, character: string): number {
  return text.slice(0, Math.max(0, text.indexOf(character))).split('\n').length;
}

/** Gives the same text whatever byte-order mark, Unicode encoding and line ends the editor chose. */
export function decodeText(bytes: Uint8Array): DecodedText {
  const encoding = encodingOf(bytes);
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const line = lineOf(new TextDecoder(encoding).decode(bytes), '\ufffd');
    return { line, problem: `This line is not valid ${encoding.toUpperCase()}. Save the file as UTF-8.` };
  }
  if (text.includes('\0')) {
    return { line: lineOf(text, '\0'), problem: 'This line holds a zero byte. Save the file as UTF-8 text.' };
  }
  return { text: text.replace(/^\ufeff+/, '').replace(/\r\r\n|\r\n?/g, '\n') };
}
