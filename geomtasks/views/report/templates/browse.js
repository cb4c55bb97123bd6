const LIST_ROWS = 200;

const element = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");
const pairs = (number) => `${count(number)} pair${number === 1 ? "" : "s"}`;

const packed = Uint8Array.from(atob(element("data").textContent), (character) => character.charCodeAt(0));
const data = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
const thumbnails = JSON.parse(element("thumbnails").textContent);
const reasons = new Map(data.alone);
const [from, to] = data.ends;
const chosen = { image: -1, edge: -1 };

const plots = ["graph", "map"].filter(element).map(
  (id) => new Plot(element(id), data[id], data, { inMetres: id === "map", onChoose: choose }),
);

function row(name, detail, isChosen, onclick) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const button = make("button", { onclick, disabled: !onclick });
  button.setAttribute("aria-current", isChosen);
  button.append(make("span", { textContent: name, className: "name" }), make("small", { textContent: detail }));
  return button;
}

function listImages() {
  const plain = (text) => text.normalize().toLowerCase();
  const query = plain(element("search").value);
  const found = data.name.map((_, k) => k).filter((k) => !query || plain(data.name[k]).includes(query));
  // In a large collection, those that the page has pictures of come first.
  const first = [...found.filter((k) => k in thumbnails), ...found.filter((k) => !(k in thumbnails))].slice(0, LIST_ROWS);
  const skipped = data.skipped.filter(([name]) => query && plain(name).includes(query)).slice(0, LIST_ROWS);
  element("images").replaceChildren(
    ...first.map((k) => row(data.name[k], pairs(data.degree[k]), k === chosen.image, () => choose(k))),
    ...skipped.map(([name, reason]) => row(name, `skipped: ${reason}`, false, null)),
  );
}

function choose(image, edge) {
  const own = from.map((_, k) => k).filter((k) => from[k] === image || to[k] === image);
  own.sort((a, b) => (b in data.previews) - (a in data.previews) || data.inliers[b] - data.inliers[a]);
  Object.assign(chosen, { image, edge: edge ?? own[0] ?? -1 });
  const listed = Math.min(own.length, LIST_ROWS) < data.degree[image] ? ", of which the strongest are listed" : "";
  const group = data.degree[image] ? `, group ${data.group[image] + 1}, ${pairs(data.degree[image])}${listed}` : "";
  element("chosen").textContent =
    `${data.name[image]}: ${data.width[image]} × ${data.height[image]}, ${count(data.keypoints[image])} keypoints${group}`;
  element("partners").replaceChildren(...own.slice(0, LIST_ROWS).map((k) =>
    row(data.name[from[k] + to[k] - image], `${count(data.inliers[k])} inliers`, k === chosen.edge, () => choose(image, k))));
  for (const plot of plots) plot.choose(image, chosen.edge);
  listImages();
  showPair();
}

async function showPair() {
  const { image, edge } = chosen;
  const images = await Promise.all((edge < 0 ? [image] : [from[edge], to[edge]]).map(async (k) => {
    const picture = k in thumbnails ? Object.assign(new Image(), { src: thumbnails[k] }) : null;
    await picture?.decode();
    return { width: data.width[k], height: data.height[k], picture };
  }));
  if (image !== chosen.image || edge !== chosen.edge) return;
  const mode = document.querySelector("#modes :checked").value;
  drawPair(element("pair"), images, data.previews[edge], mode);
  const missing = data.previews[edge] && images.some(({ picture }) => !picture);
  element("caption").textContent =
    edge < 0 ? `${data.name[image]}: ${reasons.get(data.name[image])}`
    : describe(edge, mode) + (missing ? " An image could not be read when this page was made." : "");
}

function describe(edge, mode) {
  const preview = data.previews[edge];
  const pair = `${data.name[from[edge]]} and ${data.name[to[edge]]}: ${count(data.inliers[edge])} inliers`;
  if (!preview) return `${pair}. To stay small, this page holds the matches of ${pairs(data.previews.length)}, and not this one's.`;
  const drawn = mode === "matches" ? `The best ${preview.points.length} are drawn.`
    : preview.F ? "Each point lies on the line of its partner." : "It has no parallax, and so no epipolar lines.";
  const guided = data.inliers[edge] > preview.matches ? " and guided matching" : "";
  return `${pair}, from ${count(preview.matches)} raw matches${guided}; ${preview.kind}. ${drawn}`;
}

element("search").oninput = listImages;
element("modes").onchange = showPair;
for (const swatch of document.querySelectorAll(".swatch")) swatch.style.background = groupColour(+swatch.dataset.group);
choose(from[0] ?? 0);
