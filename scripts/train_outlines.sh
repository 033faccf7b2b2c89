#!/usr/bin/env bash
# Trains and ships the weights of nodule_segmentation: train_outlines.sh LIDC_SAMPLE_DIR WORK_DIR [OPTION...]
# LIDC_SAMPLE_DIR holds unpack.py and its tables. Run it in a clone, with .venv active; run again, it resumes.
# It replaces the weights even by worse ones: judge them with evaluate_outlines.py.
set -euo pipefail
source_dir=$1 work=$2 bundle=bundles/nodule_segmentation

[ -e "$work/sample" ] || python "$source_dir/unpack.py" "$work/sample"
[ -e "$work/outlined-cubes/dataset.json" ] || python -m scripts.prepare_outlines "$work/sample" "$source_dir" "$work"
# Fold 0 is held out. Only the last epoch is validated on it, so it chooses nothing.
python -m monai.bundle run training --config_file $bundle/configs/train.json --bundle_root $bundle \
  --dataset_dir "$work/outlined-cubes" --val_interval 999 --output_dir "$work/outline" "${@:3}"
python -m scripts.ship outline "$source_dir/volumes.csv" "$work/outline"
