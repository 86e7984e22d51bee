import { dim, neutralise, type Style, type Text } from './text.ts';

const tabWidth = 8;
const continued = '    ↪ ';
const narrowest = 20;

/** It may be too high, which only breaks a line early: every script that can be wide counts as two. */
function widthOf(character: string): number {
  const code = character.codePointAt(0) ?? 0;
  const isBoxDrawing = code >= 0x2500 && code < 0x25a0;
  return code >= 0x1100 && !isBoxDrawing ? 2 : 1;
}

interface Piece {
  text: string;
  styles: Style[];
}

function piecesOf(text: Text, styles: Style[]): Piece[] {
  if (typeof text === 'string') return [{ text: neutralise(text), styles }];
  return Array.isArray(text)
    ? text.flatMap((part) => piecesOf(part, styles))
    : piecesOf(text.text, [text.style, ...styles]);
}

function foldLine(line: Text, columns: number): Text[] {
  let row: Text[] = [];
  const rows = [row];
  let column = 0;
  for (const { text, styles } of piecesOf(line, [])) {
    let part = '';
    const keepPart = (): void => {
      row.push(styles.reduce<Text>((inner, style) => ({ style, text: inner }), part));
      part = '';
    };
    for (const character of text) {
      const width = character === '\t' ? tabWidth - (column % tabWidth) : widthOf(character);
      if (column + width > columns) {
        keepPart();
        row = [dim(continued)];
        rows.push(row);
        column = continued.length + 1;
      }
      part += character === '\t' ? ' '.repeat(width) : character;
      column += width;
    }
    keepPart();
  }
  return rows;
}

/**
 * Breaks lines that are wider than the terminal, and marks their rest. Left to the terminal, that rest would begin at the
 * margin, where a host could make it pass for another host's line. Without `columns`, as in a pipe, lines stay whole.
 */
export function fold(lines: Text[], columns: number | undefined): Text[] {
  return columns ? lines.flatMap((line) => foldLine(line, Math.max(columns, narrowest))) : lines;
}
