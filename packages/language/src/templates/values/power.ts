/** `**` for floats. */
export function power(x: number, y: number): number {
  return x ** y;
}
