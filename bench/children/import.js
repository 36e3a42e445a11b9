const before = [performance.now(), process.memoryUsage().rss];
await import('../../dist/src/agent/joined.js');
console.log(
  JSON.stringify({
    ms: performance.now() - before[0],
    mb: (process.memoryUsage().rss - before[1]) / 2 ** 20,
  }),
);
