const PANEL = 720; // The longer side of each image, in pixels of the canvas.
const GAP = 12;
const EPIPOLAR_LINES = 25;

/** Draws one or two images side by side, and between them a preview's matches or epipolar lines. */
function drawPair(canvas, images, preview, mode) {
  let left = 0;
  const panels = images.map(({ width, height, picture }) => {
    const scale = PANEL / Math.max(width, height);
    const panel = { picture, left, width, height, scale, box: [left, 0, width * scale, height * scale] };
    left += width * scale + GAP;
    return panel;
  });
  [canvas.width, canvas.height] = [left - GAP, Math.max(...panels.map(({ box }) => box[3]))];
  const pen = canvas.getContext("2d");
  pen.fillStyle = "#dde2e8";
  for (const { picture, box } of panels) picture ? pen.drawImage(picture, ...box) : pen.fillRect(...box);
  if (!preview) return;

  const at = (panel, [x, y]) => [panel.left + (x + 0.5) * panel.scale, (y + 0.5) * panel.scale];
  const segment = (start, end) => {
    pen.beginPath();
    pen.moveTo(...start);
    pen.lineTo(...end);
    pen.stroke();
  };
  const epipolar = (panel, [a, b, c]) => {
    const clip = new Path2D();
    clip.rect(...panel.box);
    pen.save();
    pen.clip(clip);
    const ends = Math.abs(b) > Math.abs(a)
      ? [-1, panel.width].map((x) => [x, -(a * x + c) / b])
      : [-1, panel.height].map((y) => [-(b * y + c) / a, y]);
    segment(...ends.map((end) => at(panel, end)));
    pen.restore();
  };

  const { F, points } = preview;
  const withLines = mode === "lines" && F;
  const step = withLines ? Math.ceil(points.length / EPIPOLAR_LINES) : 1;
  pen.lineWidth = 1.3;
  points.filter((_, k) => k % step === 0).forEach(([x0, y0, x1, y1], k) => {
    const ends = [at(panels[0], [x0, y0]), at(panels[1], [x1, y1])];
    pen.strokeStyle = pen.fillStyle = `hsl(${(k * 137.5) % 360} 95% 55%)`;
    if (withLines) {
      epipolar(panels[0], [0, 1, 2].map((column) => F[column] * x1 + F[3 + column] * y1 + F[6 + column]));
      epipolar(panels[1], [0, 3, 6].map((row) => F[row] * x0 + F[row + 1] * y0 + F[row + 2]));
    } else {
      segment(...ends);
    }
    for (const end of ends) {
      pen.beginPath();
      pen.arc(...end, withLines ? 5 : 3.5, 0, 2 * Math.PI);
      pen.fill();
    }
  });
}
