# Voice activity on streams of 16 kHz mono sound, by Silero VAD (Silero Team, MIT licence): for each
# 32 ms, the probability of speech. From the repository's root, get the model, then run or serve it:
#
#   python3 -m pip install --no-deps --target build/silero silero-vad==6.2.1
#   build/sluice run configs/voice.yaml --input speech.wav
#   build/sluice serve configs/voice.yaml
version: 1
name: voice
inputs:
  samples: {dtype: float32, shape: [rows], pcm: true, sample_rate: 16000}  # from -1 to 1, or int16
constants:
  rate: {value: 16000, dtype: int64}
state:
  memory: {dtype: float32, shape: [2, rows, 128], initial: 0, next: vad.stateN}
nodes:
  # The model sees 512 new samples, after the last 64 of the window before.
  frames: {op: window, input: samples, size: 576, hop: 512, pad_left: 64}
  vad:
    op: onnx
    path: ${SILERO_MODEL:-../build/silero/silero_vad/data/silero_vad_op18_ifless.onnx}
    inputs: {input: frames, sr: rate, state: memory}
outputs:
  speech: vad.output
  offset: frames.offset
