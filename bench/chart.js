const [width, left, barHeight, gap] = [760, 170, 18, 6];

/** Horizontal bars as SVG. `groups` maps a title to `[label, milliseconds]` pairs; the first is highlighted. */
export function chart(groups) {
  const parts = [];
  let y = 8;
  const text = (x, words, more = '') => parts.push(`<text x="${x}" y="${y + 13}" ${more}>${words}</text>`);
  for (const [title, bars] of Object.entries(groups)) {
    text(12, title, 'font-weight="600"');
    y += barHeight + gap * 2;
    const longest = Math.max(...bars.map(([, ms]) => ms).filter(Number.isFinite));
    for (const [at, [label, ms]] of bars.entries()) {
      const length = Math.round((Math.min(ms, longest) / longest) * (width - left - 80));
      text(left - 10, label, 'text-anchor="end"');
      parts.push(
        `<rect x="${left}" y="${y}" width="${length}" height="${barHeight}" rx="2" fill="${at === 0 ? '#2563eb' : '#b6bfcc'}"/>`,
      );
      text(left + length + 8, Number.isFinite(ms) ? `${Math.round(ms).toLocaleString('en')} ms` : 'never');
      y += barHeight + gap;
    }
    y += gap * 2;
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${y}" font-family="sans-serif" font-size="13" fill="#1f2937">
<rect width="${width}" height="${y}" fill="#fff"/>
${parts.join('\n')}
</svg>
`;
}
