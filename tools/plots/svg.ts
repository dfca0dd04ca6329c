export function svg(width: number, height: number, parts: readonly string[]): string {
  const open = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="13">`;
  return [open, `<rect width="${width}" height="${height}" fill="#fff"/>`, ...parts, "</svg>\n"].join("\n");
}

export function text(x: string | number, y: string | number, label: string | number, more = ""): string {
  return `<text x="${x}" y="${y}" ${more}>${label}</text>`;
}
