#!/usr/bin/env bash
# Trains, ships and evaluates the weights in bundles/: train_shipped.sh LIDC_SAMPLE_DIR WORK_DIR [OPTION...]
# LIDC_SAMPLE_DIR holds unpack.py, volumes.csv and paired_cpm.py. Run it in a clone, with .venv active.
# It replaces the weights even by worse ones, and keeps the thresholds: set those again with scripts.ship --threshold.
set -euo pipefail
source_dir=$1 work=$2 options=("${@:3}")
declare -A bundles=(
  [msa]=bundles/msa_nodule_detection [cann]=bundles/cann_nodule_detection [fpr]=bundles/fpr_nodule_classification
)
labelled="'$work/train-cubes','$work/train-scans','$work/pasted-scans'"
taught="$labelled,'$work/taught-scans','$work/taught-pasted-scans'"

train() { # NAME RUN SETS OVERLAYS [OPTION...]. Nothing is validated, so a run's weights are its last.
  local files="'${bundles[$1]}/configs/train.json'" overlay
  for overlay in $4; do files+=",'$overlay.json'"; done
  python -m monai.bundle run training --config_file "[$files]" \
    --bundle_root "${bundles[$1]}" --dataset_dir "[$3]" --val_fold -1 --output_dir "$work/$2" "${@:5}" "${options[@]}"
}

go_on() { # NAME RUN FROM OVERLAYS [OPTION...]. It takes the weights that fit, and is not held to them as a fine-tune is.
  train "$1" "$2" "$taught" "$4" --initial_weights "$work/$3/model_best.pt" --keep_fitting_weights True "${@:5}"
}

marks() { # RUN SETS: that run's marks in the training data
  python -m monai.bundle run evaluating --config_file "['$work/$1/configs/resolved.json','$work/$1/configs/evaluate.json']" \
    --weights "$work/$1/model_best.pt" --dataset_dir "[]" --val_dataset_dir "[$2]" --output_dir "$work/$1-marks"
}

python "$source_dir/unpack.py" "$work/sample"
python -m scripts.prepare_sample "$work/sample" "$source_dir/volumes.csv" "$work"
weak_marks=("--decoder#min_probability" 0.02)

# First round: from random weights, on the radiologists' labels alone.
train msa msa "$labelled" "" --mining_interval 750 "${weak_marks[@]}"
train cann cann-first "$labelled" scripts/rounds/cann_first "${weak_marks[@]}"
marks cann-first "$labelled"
train fpr fpr-first "$labelled" scripts/rounds/fpr_first --candidates "$work/cann-first-marks/candidates.csv"

# Together they label the scans from other scanners.
for run in msa cann-first; do
  nodules export "$work/$run" "$work/fpr-first" --out "$work/${run}_detection"
done
python -m scripts.teach "$work/sample" "$work" "$work"/{msa,cann-first}_detection

# Second round, with those scans too. The narrow MSA is not shipped: the classifier learns from its mistakes.
go_on cann cann cann-first "" --mining_interval 750 "${weak_marks[@]}"
go_on msa msa-narrow msa scripts/rounds/msa_narrow --mining_interval 750 "${weak_marks[@]}"
marks msa-narrow "$taught"
go_on fpr fpr fpr-first "" --steps 3000 --candidates "$work/msa-narrow-marks/candidates.csv"

for name in msa cann fpr; do
  python -m scripts.ship $name "$source_dir/volumes.csv" "$work/$name"
done

# Third round: a light MSA learns from the two shipped detectors, and becomes the first of the two stages.
train msa pupil "$taught" "configs/light configs/distil scripts/rounds/pupil" --teachers "['msa','cann']" \
  --mining_interval 750
python -m scripts.ship two_stage "$source_dir/volumes.csv" "$work/pupil" "${bundles[fpr]}"
for name in msa cann two_stage; do
  python -m scripts.evaluate_shipped $name "$work/sample" "$source_dir" "$work/$name-figures"
done
